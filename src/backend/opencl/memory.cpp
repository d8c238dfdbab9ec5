#include "backend/opencl/memory.hpp"

namespace kiln::opencl {

bool has_fine_grained_svm(cl_device_id device) {
  // Before OpenCL 2.0 the query fails, and leaves this zero.
  cl_device_svm_capabilities svm = 0;
  api().clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, nullptr);
  return (svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0;
}

MemoryMaker::MemoryMaker(cl_context context, cl_device_id device)
    : context_(context), device_(device) {
  cl_int status = CL_SUCCESS;
  queue_ = api().clCreateCommandQueue(context_, device_, 0, &status);
  check(status, "creating a stream");
}

runtime::Memory MemoryMaker::allocate(std::size_t bytes, MemoryKind kind) {
  void* host = nullptr;
  cl_mem_flags flags = kind == MemoryKind::pinned ? CL_MEM_ALLOC_HOST_PTR : 0;
  if (kind == MemoryKind::unified) {
    if (!has_fine_grained_svm(device_)) {
      fail<DeviceError>(
          "unified memory needs fine-grained SVM, which this OpenCL device lacks; use pinned "
          "memory and copy it");
    }
    host = api().clSVMAlloc(context_, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, bytes, 0);
    if (host == nullptr) return {};
    flags = CL_MEM_USE_HOST_PTR;  // The buffer then has the SVM as its storage.
  }
  cl_int status = CL_SUCCESS;
  cl_mem buffer = api().clCreateBuffer(context_, CL_MEM_READ_WRITE | flags, bytes, host, &status);
  if (status == CL_SUCCESS && kind == MemoryKind::pinned) {
    host = api().clEnqueueMapBuffer(queue_, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes,
                                    0, nullptr, nullptr, &status);
  } else if (status == CL_SUCCESS && kind == MemoryKind::device) {
    // Drivers allocate on first use, which would be too late for a plan to back out.
    status = api().clEnqueueMigrateMemObjects(
        queue_, 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
    if (status == CL_SUCCESS) status = api().clFinish(queue_);
  }
  if (status == CL_SUCCESS) return {buffer, host};
  if (buffer != nullptr) api().clReleaseMemObject(buffer);
  if (kind == MemoryKind::unified) api().clSVMFree(context_, host);
  if (status != CL_MEM_OBJECT_ALLOCATION_FAILURE && status != CL_INVALID_BUFFER_SIZE &&
      status != CL_OUT_OF_HOST_MEMORY && status != CL_OUT_OF_RESOURCES && status != CL_MAP_FAILURE)
    check(status, "allocating memory");
  return {};
}

void MemoryMaker::free(runtime::Memory memory, MemoryKind kind) {
  auto* buffer = static_cast<cl_mem>(memory.handle);
  if (kind == MemoryKind::pinned) {
    check(api().clEnqueueUnmapMemObject(queue_, buffer, memory.host, 0, nullptr, nullptr),
          "unmapping memory");
    check(api().clFinish(queue_), "unmapping memory");
  }
  check(api().clReleaseMemObject(buffer), "freeing memory");
  if (kind == MemoryKind::unified) api().clSVMFree(context_, memory.host);
}

}  // namespace kiln::opencl
