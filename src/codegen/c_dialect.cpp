#include "codegen/c_dialect.hpp"

namespace kiln::codegen {
namespace {

constexpr const char* cuda =
    R"(typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;
template <class T, int N> struct alignas(sizeof(T) * N) Vector { T v[N]; };
template <class To, class From> __device__ To bitcast(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
struct alignas(64) TensorMap { u64 words[16]; };
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define FUNCTION __device__ inline
#define BUFFER_PARAMETER(T, name) T* name
#define OPEN_BUFFER(T, name)
#define GLOBAL
#define LOCAL
#define SHARED_MEMORY(bytes) __shared__ __align__(1024) u8 shared_memory[bytes]
#define VECTOR(T, n) Vector<T, n>
#define COMPONENT(x, i) x.v[0x##i]
#define BITCAST(T, x) bitcast<T>(x)
#define BLOCK_INDEX ((i32)blockIdx.x)
#define THREAD_INDEX threadIdx.x
#define BARRIER() __syncthreads()
FUNCTION u32 popcount(u32 x) { return __popc(x); }
FUNCTION u64 popcount(u64 x) { return __popcll(x); }
FUNCTION u32 clz(u32 x) { return __clz(x); }
FUNCTION u64 clz(u64 x) { return __clzll(x); }
FUNCTION f32 from_f16(u16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
FUNCTION u16 to_f16(f32 x) { u16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
)";

constexpr const char* opencl = R"(#pragma OPENCL FP_CONTRACT OFF
#define i8 char
#define i16 short
#define i32 int
#define i64 long
#define u8 uchar
#define u16 ushort
#define u32 uint
#define u64 ulong
#define f32 float
#define f64 double
#define PASTE(a, b) a##b
#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define FUNCTION static inline
#define BUFFER_PARAMETER(T, name) __global u8* name##_memory, u64 name##_offset
#define OPEN_BUFFER(T, name) __global T* name = (__global T*)(name##_memory + name##_offset)
#define GLOBAL __global
#define LOCAL __local
#define SHARED_MEMORY(bytes) __local u8 shared_memory[bytes] __attribute__((aligned(16)))
#define VECTOR(T, n) PASTE(T, n)
#define COMPONENT(x, i) x.s##i
#define BITCAST(T, x) PASTE(as_, T)(x)
#define BLOCK_INDEX ((i32)get_group_id(0))
#define THREAD_INDEX ((u32)get_local_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
FUNCTION f32 from_f16(u16 x) { return vload_half(0, (const half*)&x); }
FUNCTION u16 to_f16(f32 x) { u16 y; vstore_half_rte(x, 0, (half*)&y); return y; }
)";

// PoCL 3.1's own are undefined for a constant NaN, and its `rint` for a large constant too.
constexpr const char* pocl_rounding =
    R"(#if defined(POCL_DEVICE_ADDRESS_BITS) && defined(__SSE4_1__)
#define ROUND(name, x) __builtin_choose_expr(sizeof(x) == 4, name##f(x), name(x))
#define _cl_floor(x) ROUND(__builtin_floor, x)
#define _cl_ceil(x) ROUND(__builtin_ceil, x)
#define _cl_trunc(x) ROUND(__builtin_trunc, x)
#define _cl_rint(x) ROUND(__builtin_rint, x)
#endif
)";

constexpr const char* opencl_f64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";

// What only users' kernels need.
constexpr const char* cuda_extras = R"(#define CONSTANT const
#define PRIVATE
#define TABLE __device__ const __align__(16)
#define ALIGNED __align__(16)
#define ALIASING(T, name) typedef T name
#define ALIAS_FENCE() asm volatile("" ::: "memory")
#define FAST(name) __##name##f
#define __divf __fdividef
#define __rsqrtf fast_rsqrt
#define __sqrtf fast_sqrt
FUNCTION f32 fast_rsqrt(f32 x) { asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
FUNCTION f32 fast_sqrt(f32 x) { asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
)";

constexpr const char* opencl_extras = R"(#define CONSTANT __constant
#define PRIVATE __private
#define TABLE __constant __attribute__((aligned(16)))
#define ALIGNED __attribute__((aligned(16)))
#define ALIASING(T, name) typedef T __attribute__((may_alias)) name
#define ALIAS_FENCE()
#define FAST(name) native_##name
#define native_div native_divide
)";

constexpr const char* opencl_64_bit_atomics =
    R"(#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
)";

constexpr const char* ptx_extras = R"(#define FENCE() asm volatile("membar.gl;" ::: "memory")
FUNCTION u32 lane_ballot(u32 x) { u32 y; asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }" : "=r"(y) : "r"(x)); return y; }
)";

constexpr const char* portable_fence =
    "#define FENCE() mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)\n";

// NVIDIA's OpenCL compiler takes inline PTX too.
constexpr const char* ptx_shuffles =
    R"(#define SHUFFLE(name, mode) FUNCTION u32 name(u32 x, i32 lane) { u32 y; \
  asm volatile("shfl.sync." mode ".b32 %0, %1, %2, 31, -1;" : "=r"(y) : "r"(x), "r"(lane)); return y; }
SHUFFLE(shuffle_lane, "idx")
SHUFFLE(shuffle_xor, "bfly")
FUNCTION i32 opaque(i32 x) { asm("mov.b32 %0, %0;" : "+r"(x)); return x; }
)";

constexpr const char* sm80_arithmetic =
    R"(#define MIN_MAX(op) FUNCTION f32 op##_f32(f32 a, f32 b) { f32 y; \
  asm(#op ".NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
MIN_MAX(min)
MIN_MAX(max)
FUNCTION u16 to_bf16(f32 x) { u16 y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
)";

// A kernel may be set up before the one ahead of it has quite finished, and waits here. Letting it
// start earlier still would crowd its blocks onto whichever multiprocessors then had room.
constexpr const char* dependent_launch =
    "#define BEGIN() asm volatile(\"griddepcontrol.wait;\" ::: \"memory\")\n";

}  // namespace

std::string c_prelude(const ir::Target& target, bool is_users) {
  const bool is_cuda = target.language == ir::Language::cuda;
  std::string text = is_cuda ? cuda : opencl;
  if (!is_cuda && target.has_f64) text += opencl_f64;
  if (is_users) {
    text += is_cuda ? cuda_extras : opencl_extras;
    text += target.subgroup_size > 1 ? ptx_extras : portable_fence;
    if (!is_cuda) text += pocl_rounding;
    if (!is_cuda && target.has_64_bit_atomics) text += opencl_64_bit_atomics;
  }
  if (target.subgroup_size > 1) text += ptx_shuffles;
  if (target.has_sm80_arithmetic()) text += sm80_arithmetic;
  return text + (target.has_dependent_launch() ? dependent_launch : "#define BEGIN()\n");
}

}  // namespace kiln::codegen
