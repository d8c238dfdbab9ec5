#include "core/fail.hpp"
#include "runtime/backend.hpp"

std::unique_ptr<kiln::runtime::Backend> kiln::runtime::open_cuda_backend() {
  fail<DeviceError>(
      "Kiln was built without the CUDA toolkit; install it (12.3 or later) and rebuild");
}
