#pragma once

// For kernels that nvcc compiles. It needs no other part of Kiln.

#include <cstddef>
#include <cstdint>

namespace kiln {

/// The dynamic shared memory to launch with, for `shared_memory<T>()` to hold `count` elements.
template <class T>
__host__ __device__ constexpr std::size_t shared_memory_bytes(std::size_t count) {
  return count * sizeof(T) + (alignof(T) > 16 ? alignof(T) - 16 : 0);
}

/// The block's dynamic shared memory, aligned for `T`. Unlike an `extern __shared__ T[]`, it can be
/// used with several types in one file.
template <class T>
__device__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char kiln_dynamic_shared_memory[];
  if constexpr (alignof(T) <= 16) {
    return reinterpret_cast<T*>(kiln_dynamic_shared_memory);
  } else {
    const auto start = reinterpret_cast<std::uintptr_t>(kiln_dynamic_shared_memory);
    return reinterpret_cast<T*>(kiln_dynamic_shared_memory + (0 - start) % alignof(T));
  }
}

}  // namespace kiln
