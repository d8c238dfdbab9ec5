#include <gtest/gtest.h>

#include "cuda/native.cuh"
#include "kiln/runtime.hpp"
#include "kiln/runtime/shared_memory.cuh"

namespace kiln::test {
namespace {

constexpr int threads = 32;

template <std::size_t alignment>
struct alignas(alignment) Aligned {
  Aligned() = default;
  __device__ explicit Aligned(int initial) : value(initial) {}
  __device__ explicit operator int() const { return value; }
  int value;
};

/// Gives the threads' indices in reverse, or -1 if the memory is misaligned or too small.
template <class T>
__global__ void reverse(int* out) {
  // Moves the dynamic memory off the start of the block's, which is aligned for anything.
  __shared__ volatile char offset[16];
  offset[0] = 0;
  T* shared = shared_memory<T>();
  shared[threadIdx.x] = static_cast<T>(static_cast<int>(threadIdx.x));
  __syncthreads();
  unsigned available = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(available));
  const bool fits = reinterpret_cast<char*>(shared + threads) <= shared_memory<char>() + available;
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(shared) % alignof(T) == 0;
  out[threadIdx.x] =
      fits && is_aligned ? static_cast<int>(shared[threads - 1 - threadIdx.x]) + offset[0] : -1;
}

using Types = testing::Types<char, float, double, Aligned<16>, Aligned<32>, Aligned<1024>>;

template <class T>
class SharedMemory : public testing::Test {};
TYPED_TEST_SUITE(SharedMemory, Types, );

TYPED_TEST(SharedMemory, IsAlignedAndSharedByTheBlock) {
  Buffer<int> out(threads);
  reverse<TypeParam>
      <<<1, threads, shared_memory_bytes<TypeParam>(threads), cuda_stream(out.stream())>>>(
          device_pointer(out.span()));
  check(cudaGetLastError());
  std::vector<int> expected;
  for (int i = threads - 1; i >= 0; --i) expected.push_back(i);
  EXPECT_EQ(out.to_vector(), expected);
}

static_assert(shared_memory_bytes<double>(3) == 3 * sizeof(double));

}  // namespace
}  // namespace kiln::test
