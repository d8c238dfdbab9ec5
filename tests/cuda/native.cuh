#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

// What a caller with CUDA code of their own would have.
namespace kiln::test {

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

/// Calls the driver without linking to it, so that the program starts where there is none.
template <class... Arguments>
void call_driver(const std::string& name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  auto* function = reinterpret_cast<CUresult (*)(Arguments...)>(dlsym(library, name.c_str()));
  if (function == nullptr) throw std::runtime_error("the driver lacks " + name);
  if (const CUresult result = function(arguments...); result != CUDA_SUCCESS)
    throw std::runtime_error(name + " failed with " + std::to_string(result));
}

using OwnStream = std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)>;

inline OwnStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

inline std::vector<float> read(const float* from, std::size_t count, cudaStream_t stream) {
  std::vector<float> values(count);
  check(cudaMemcpyAsync(values.data(), from, count * sizeof(float), cudaMemcpyDefault, stream));
  check(cudaStreamSynchronize(stream));
  return values;
}

template <class T>
__global__ void add_kernel(T* values, T amount) {
  values[threadIdx.x] += amount;
}

inline void add(float* values, unsigned count, float amount, cudaStream_t stream) {
  add_kernel<<<1, count, 0, stream>>>(values, amount);
  check(cudaGetLastError());
}

}  // namespace kiln::test
