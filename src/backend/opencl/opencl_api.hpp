#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <memory>
#include <type_traits>

#include "core/fail.hpp"
#include "core/shared_library.hpp"

namespace kiln::opencl {

struct Api {
  SharedLibrary library{
      {"libOpenCL.so.1"},
      "install an OpenCL loader (Debian and Ubuntu: apt install ocl-icd-libopencl1)"};
  KILN_IMPORT(clGetPlatformIDs);
  KILN_IMPORT(clGetDeviceIDs);
  KILN_IMPORT(clGetDeviceInfo);
  KILN_IMPORT(clCreateContext);
  KILN_IMPORT(clCreateCommandQueue);
  KILN_IMPORT(clReleaseCommandQueue);
  KILN_IMPORT(clCreateBuffer);
  KILN_IMPORT(clReleaseMemObject);
  KILN_IMPORT(clCreateProgramWithSource);
  KILN_IMPORT(clCreateProgramWithBinary);
  KILN_IMPORT(clBuildProgram);
  KILN_IMPORT(clGetProgramInfo);
  KILN_IMPORT(clGetProgramBuildInfo);
  KILN_IMPORT(clReleaseProgram);
  KILN_IMPORT(clCreateKernel);
  KILN_IMPORT(clSetKernelArg);
  KILN_IMPORT(clEnqueueNDRangeKernel);
  KILN_IMPORT(clEnqueueWriteBuffer);
  KILN_IMPORT(clEnqueueReadBuffer);
  KILN_IMPORT(clEnqueueCopyBuffer);
  KILN_IMPORT(clEnqueueFillBuffer);
  KILN_IMPORT(clEnqueueMigrateMemObjects);
  KILN_IMPORT(clEnqueueMarkerWithWaitList);
  KILN_IMPORT(clEnqueueBarrierWithWaitList);
  KILN_IMPORT(clGetEventInfo);
  KILN_IMPORT(clWaitForEvents);
  KILN_IMPORT(clReleaseEvent);
  KILN_IMPORT(clFlush);
  KILN_IMPORT(clFinish);
};

/// Opens the loader on first use.
inline const Api& api() {
  static const auto* const instance = new Api;
  return *instance;
}

inline void check(cl_int status, const char* action) {
  if (status != CL_SUCCESS) fail<DeviceError>("OpenCL failed in {}: error {}", action, status);
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

}  // namespace kiln::opencl
