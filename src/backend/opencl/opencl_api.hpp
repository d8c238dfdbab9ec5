#pragma once

// Of OpenCL 2.0 only SVM is used, on devices that have it.
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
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
  KILN_IMPORT(clRetainContext);
  KILN_IMPORT(clGetContextInfo);
  KILN_IMPORT(clGetCommandQueueInfo);
  KILN_IMPORT(clRetainCommandQueue);
  KILN_IMPORT(clReleaseCommandQueue);
  KILN_IMPORT(clSVMAlloc);
  KILN_IMPORT(clSVMFree);
  KILN_IMPORT(clGetMemObjectInfo);
  KILN_IMPORT(clRetainMemObject);
  KILN_IMPORT(clEnqueueMapBuffer);
  KILN_IMPORT(clEnqueueUnmapMemObject);
  KILN_IMPORT(clCreateUserEvent);
  KILN_IMPORT(clSetUserEventStatus);
  KILN_IMPORT(clGetEventProfilingInfo);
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

/// A fixed-size answer from one of the `clGet...Info` functions.
template <class T, class Query, class Handle>
T ask(Query query, Handle handle, cl_uint name) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles
  check(query(handle, name, sizeof value, &value, nullptr), "a query");
  return value;
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

}  // namespace kiln::opencl
