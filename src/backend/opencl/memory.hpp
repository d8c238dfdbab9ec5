#pragma once

#include "backend/opencl/opencl_api.hpp"
#include "runtime/backend.hpp"

namespace kiln::opencl {

/// Whether the host and the device can share memory without mapping it.
bool has_fine_grained_svm(cl_device_id device);

/// Allocates the three kinds of memory, each as a `cl_mem`.
class MemoryMaker {
 public:
  MemoryMaker(cl_context context, cl_device_id device);

  runtime::Memory allocate(std::size_t bytes, MemoryKind kind);
  void free(runtime::Memory memory, MemoryKind kind);

 private:
  cl_context context_;
  cl_device_id device_;
  cl_command_queue queue_ = nullptr;
};

}  // namespace kiln::opencl
