#pragma once

#include <cuda.h>

#include "core/shared_library.hpp"

namespace kiln::cuda {

struct DriverApi {
  SharedLibrary library{{"libcuda.so.1"}, "install the NVIDIA driver, version 545 or later"};
  KILN_IMPORT(cuInit);
  KILN_IMPORT(cuDriverGetVersion);
  KILN_IMPORT(cuGetErrorString);
  KILN_IMPORT(cuDeviceGet);
  KILN_IMPORT(cuDeviceGetCount);
  KILN_IMPORT(cuDeviceGetName);
  KILN_IMPORT(cuDeviceGetAttribute);
  KILN_IMPORT(cuDeviceTotalMem);
  KILN_IMPORT(cuDevicePrimaryCtxRetain);
  KILN_IMPORT(cuDevicePrimaryCtxRelease);
  KILN_IMPORT(cuDevicePrimaryCtxGetState);
  KILN_IMPORT(cuCtxGetDevice);
  KILN_IMPORT(cuCtxGetId);
  KILN_IMPORT(cuCtxPushCurrent);
  KILN_IMPORT(cuCtxPopCurrent);
  KILN_IMPORT(cuMemAlloc);
  KILN_IMPORT(cuMemAllocManaged);
  KILN_IMPORT(cuMemHostAlloc);
  KILN_IMPORT(cuMemFree);
  KILN_IMPORT(cuMemFreeHost);
  KILN_IMPORT(cuMemGetInfo);
  KILN_IMPORT(cuMemPrefetchAsync_v2);
  KILN_IMPORT(cuMemcpyHtoDAsync);
  KILN_IMPORT(cuMemcpyDtoHAsync);
  KILN_IMPORT(cuMemcpyAsync);
  KILN_IMPORT(cuMemsetD8Async);
  KILN_IMPORT(cuMemsetD16Async);
  KILN_IMPORT(cuMemsetD32Async);
  KILN_IMPORT(cuPointerGetAttributes);
  KILN_IMPORT(cuStreamCreate);
  KILN_IMPORT(cuStreamDestroy);
  KILN_IMPORT(cuStreamSynchronize);
  KILN_IMPORT(cuStreamQuery);
  KILN_IMPORT(cuStreamGetCtx);
  KILN_IMPORT(cuStreamWaitEvent);
  KILN_IMPORT(cuStreamBeginCapture);
  KILN_IMPORT(cuStreamEndCapture);
  KILN_IMPORT(cuLaunchHostFunc);
  KILN_IMPORT(cuEventCreate);
  KILN_IMPORT(cuEventDestroy);
  KILN_IMPORT(cuEventRecord);
  KILN_IMPORT(cuEventQuery);
  KILN_IMPORT(cuEventSynchronize);
  /// Its first version, since newer headers name one that older drivers lack.
  decltype(::cuEventElapsedTime)* const elapsed_time =
      library.find<decltype(::cuEventElapsedTime)>("cuEventElapsedTime");
  KILN_IMPORT(cuModuleLoadData);
  KILN_IMPORT(cuModuleGetFunction);
  KILN_IMPORT(cuFuncSetAttribute);
  KILN_IMPORT(cuTensorMapEncodeTiled);
  KILN_IMPORT(cuLaunchKernelEx);
  KILN_IMPORT(cuGraphCreate);
  KILN_IMPORT(cuGraphDestroy);
  KILN_IMPORT(cuGraphAddKernelNode);
  KILN_IMPORT(cuGraphAddDependencies_v2);
  KILN_IMPORT(cuGraphInstantiateWithFlags);
  KILN_IMPORT(cuGraphExecDestroy);
  KILN_IMPORT(cuGraphExecKernelNodeSetParams);
  KILN_IMPORT(cuGraphLaunch);

  /// Throws `DeviceError` unless `result` is success.
  void check(CUresult result, const char* action) const;
};

/// A device's primary context, or the caller's.
struct Context {
  const DriverApi& api;
  CUcontext handle;
  CUdevice device;
  bool has_dependent_launch;
};

/// Makes the context current for a scope, and then leaves the caller's as it was.
class Current {
 public:
  explicit Current(const Context& context)
      : api_(context.api), is_pushed_(api_.cuCtxPushCurrent(context.handle) == CUDA_SUCCESS) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    if (is_pushed_) api_.cuCtxPopCurrent(nullptr);
  }

  const DriverApi* operator->() const { return &api_; }

 private:
  const DriverApi& api_;
  bool is_pushed_;
};

}  // namespace kiln::cuda
