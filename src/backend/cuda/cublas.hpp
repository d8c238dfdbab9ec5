#pragma once

#include <memory>

#include "backend/cuda/launch.hpp"

namespace kiln::cuda {

/// cuBLASLt's product, which takes `runtime::BlasArguments`. Throws a `DeviceError` if it is
/// missing.
std::unique_ptr<LibraryModule> open_cublas(const Context& context);

}  // namespace kiln::cuda
