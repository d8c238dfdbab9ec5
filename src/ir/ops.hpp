#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/ir/atomic.hpp"

// name, class, and the types that it takes.
//
// Signed overflow is undefined, as in CUDA and OpenCL C; unsigned arithmetic wraps. Integer
// division by zero gives an unspecified value. `min` and `max` propagate NaN, and `rem` has the
// sign of its first operand. Nothing is contracted or reassociated. f16 and bf16 are only moved and
// cast. An access may have another type than its array, and its index then counts in that type. The
// value of a loop is its index, and that of an atomic is what it replaced.
#define KILN_IR_OPS(X)                                                                           \
  X(constant, leaf, any)   /* immediate: the bits */                                             \
  X(parameter, leaf, any)  /* immediate: its position */                                         \
  X(buffer, leaf, any)     /* an array; immediate: its position among the parameters */          \
  X(shared, leaf, any)     /* an array; immediate: its byte offset in shared memory */           \
  X(local, leaf, any)      /* an array of one thread; immediate: its position */                 \
  X(table, leaf, any)      /* an array of constants; immediate: its position */                  \
  X(tensor_map, leaf, any) /* its address; immediate: its position */                            \
  X(block_index, leaf, integer)                                                                  \
  X(thread_index, leaf, integer)                                                                 \
  X(subgroup_index, leaf, integer)                                                               \
  X(lane_index, leaf, integer)                                                                   \
  X(neg, unary, number)                                                                          \
  X(abs, unary, real)                                                                            \
  X(bit_not, unary, bits)                                                                        \
  X(sqrt, unary, real)                                                                           \
  X(rsqrt, unary, real)                                                                          \
  X(popcount, unary, integer) /* these two of u32 and u64 */                                     \
  X(clz, unary, integer)                                                                         \
  X(floor, unary, real)                                                                          \
  X(ceil, unary, real)                                                                           \
  X(trunc, unary, real)                                                                          \
  X(rint, unary, real)                                                                           \
  X(exp, unary, transcendental)                                                                  \
  X(expm1, unary, transcendental)                                                                \
  X(log, unary, transcendental)                                                                  \
  X(log1p, unary, transcendental)                                                                \
  X(sin, unary, transcendental)                                                                  \
  X(cos, unary, transcendental)                                                                  \
  X(tanh, unary, transcendental)                                                                 \
  X(erf, unary, transcendental)                                                                  \
  X(erfc, unary, transcendental)                                                                 \
  X(exp2, unary, transcendental)                                                                 \
  X(log2, unary, transcendental)                                                                 \
  X(log10, unary, transcendental)                                                                \
  X(tan, unary, transcendental)                                                                  \
  X(asin, unary, transcendental)                                                                 \
  X(acos, unary, transcendental)                                                                 \
  X(atan, unary, transcendental)                                                                 \
  X(sinh, unary, transcendental)                                                                 \
  X(cosh, unary, transcendental)                                                                 \
  X(asinh, unary, transcendental)                                                                \
  X(acosh, unary, transcendental)                                                                \
  X(atanh, unary, transcendental)                                                                \
  X(cbrt, unary, transcendental)                                                                 \
  X(atan2, binary, transcendental)                                                               \
  X(hypot, binary, transcendental)                                                               \
  X(pow, binary, transcendental)                                                                 \
  X(scale, binary, real) /* f32 times 2 to a whole power; AVX-512 only */                        \
  X(add, binary, number)                                                                         \
  X(sub, binary, number)                                                                         \
  X(mul, binary, number)                                                                         \
  X(div, binary, number)                                                                         \
  X(rem, binary, number)                                                                         \
  X(min, binary, number)                                                                         \
  X(max, binary, number)                                                                         \
  X(bit_and, binary, bits)                                                                       \
  X(bit_or, binary, bits)                                                                        \
  X(bit_xor, binary, bits)                                                                       \
  X(shl, binary, integer)                                                                        \
  X(shr, binary, integer)                                                                        \
  X(fma, ternary, real)                                                                          \
  X(eq, comparison, number)                                                                      \
  X(ne, comparison, number)                                                                      \
  X(lt, comparison, number)                                                                      \
  X(le, comparison, number)                                                                      \
  X(select, pure, any)    /* condition, a, b */                                                  \
  X(cast, pure, any)      /* not to bool; of 16-bit floats only f32 to both, and f16 to f32 */   \
  X(dot_bf16, pure, real) /* two u32 of two bf16 each, and the f32 to add their products to */   \
  X(bitcast, pure, any)                                                                          \
  X(extract, pure, any)      /* a vector load; immediate: the component */                       \
  X(address, pure, integer)  /* of an array: u32 in shared memory, else u64 */                   \
  X(load, reads, any)        /* array, index, mask; zero where the mask is false */              \
  X(read, reads, any)        /* variable */                                                      \
  X(shuffle, reads, any)     /* a 32-bit value, the lane to take it from */                      \
  X(shuffle_xor, reads, any) /* a 32-bit value; immediate: the bits of the lane to flip */       \
  X(ballot, reads, integer)  /* a bool; u32, with a bit for each lane */                         \
  X(variable, reads, any)    /* its first value */                                               \
  X(write, effect, any)      /* variable, value */                                               \
  X(store, effect, any)      /* array, index, mask, components; immediate: 1 to bypass caches */ \
  X(atomic, effect, number)  /* array, index, mask, value[, expected]; immediate: `Atomic` */    \
  X(prefetch, effect, any)   /* array, index: a hint, which may be out of range */               \
  X(spill, effect, any)      /* a hint: the CPU empties its vector registers */                  \
  X(ptx, effect, any)        /* variables that it changes, then values; immediate: its text */   \
  X(barrier, effect, any)    /* every thread of the block must reach it */                       \
  X(fence, effect, any)      /* orders this thread's accesses for all others */                  \
  X(branch, effect, any)     /* condition; immediate: 1 if it is rarely true */                  \
  X(repeat, effect, any)     /* a bool variable, for as long as which the body runs */           \
  X(loop, effect, integer)   /* begin, end, a positive step[, a variable as for `repeat`] */

namespace kiln::ir {

enum class Op : std::uint8_t {
#define KILN_ENUMERATE(name, op_class, domain) name,
  KILN_IR_OPS(KILN_ENUMERATE)
#undef KILN_ENUMERATE
};

/// From `leaf` to `pure`, the result depends on the operands alone.
enum class OpClass : std::uint8_t { leaf, unary, binary, ternary, comparison, pure, reads, effect };

/// `transcendental` is `real`, computed by the device's maths library.
enum class Domain : std::uint8_t { any, number, real, transcendental, integer, bits };

/// The immediate of f32 arithmetic that may use the device's fast, rough instructions.
inline constexpr std::uint64_t approximate = 1;

struct OpInfo {
  std::string_view name;
  OpClass op_class;
  Domain domain;
};

const OpInfo& info(Op op);

inline bool is_array(Op op) {
  return op == Op::buffer || op == Op::shared || op == Op::local || op == Op::table;
}
inline bool is_leaf(Op op) { return info(op).op_class == OpClass::leaf; }
inline bool is_pure(Op op) { return info(op).op_class <= OpClass::pure; }
inline bool is_effect(Op op) { return info(op).op_class == OpClass::effect; }

}  // namespace kiln::ir
