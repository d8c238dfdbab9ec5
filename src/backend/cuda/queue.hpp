#pragma once

#include <memory>

#include "backend/cuda/driver_api.hpp"
#include "runtime/backend.hpp"

namespace kiln::cuda {

std::unique_ptr<runtime::Queue> make_queue(const Context& context);
std::unique_ptr<runtime::Queue> make_capturing_queue(const Context& context);
/// The caller keeps the stream.
std::unique_ptr<runtime::Queue> wrap_stream(const Context& context, CUstream stream);

}  // namespace kiln::cuda
