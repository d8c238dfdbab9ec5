#pragma once

#include <memory>

#include "backend/cuda/driver_api.hpp"
#include "runtime/backend.hpp"

namespace kiln::cuda {

std::shared_ptr<runtime::Queue> make_queue(const Context& context);

}  // namespace kiln::cuda
