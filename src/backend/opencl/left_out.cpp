#include "core/fail.hpp"
#include "runtime/backend.hpp"

std::unique_ptr<kiln::runtime::Backend> kiln::runtime::open_opencl_backend() {
  fail<DeviceError>(
      "Kiln was built without the OpenCL headers; install them (apt install opencl-c-headers) and "
      "rebuild");
}
