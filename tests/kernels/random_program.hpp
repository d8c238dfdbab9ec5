#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kiln/core/dtype.hpp"

// Random kernels as syntax trees, which run on a device and in a plain interpreter.
namespace kiln::test::random_kernels {

/// A value of any type, with zeros above its own bits.
using Bits = std::uint64_t;

// clang-format off
#define KILN_RANDOM_OPS(X) \
  X(constant) X(variable) X(parameter) X(load) X(and_then) X(or_else) \
  X(thread_index) X(block_index) X(global_index) X(grid_size) X(lane_index) X(subgroup_index) \
  X(cast) X(saturating_cast) X(bitcast) X(select) X(equal) X(not_equal) \
  X(less) X(less_equal) X(greater) X(greater_equal) \
  X(negate) X(abs) X(sign) X(add) X(subtract) X(multiply) X(divide) X(remainder) \
  X(min) X(max) X(clamp) X(fma) X(invert) X(bit_and) X(bit_or) X(bit_xor) \
  X(shift_left) X(shift_right) X(popcount) X(countl_zero) X(countr_zero) X(reverse_bits) \
  X(mul_hi) X(add_sat) X(sub_sat) \
  X(sqrt) X(floor) X(ceil) X(trunc) X(round) X(rint) X(copysign) X(isnan) X(isinf) X(isfinite) \
  X(shuffle) X(shuffle_xor) X(shuffle_up) X(shuffle_down) X(broadcast) X(ballot) X(any) X(all) \
  X(sum) X(prod) X(lane_min) X(lane_max) \
  X(inclusive_sum) X(exclusive_sum) X(inclusive_prod) X(exclusive_prod)
// clang-format on

#define KILN_ENUMERATOR(name) name,
enum class Op : std::uint8_t { KILN_RANDOM_OPS(KILN_ENUMERATOR) };
#undef KILN_ENUMERATOR

struct Expr {
  Op op = Op::constant;
  DType type = DType::i32;
  std::vector<Expr> operands{};
  /// A constant's value, an axis, or the number of a variable, parameter or array.
  Bits immediate = 0;
};

enum class Kind : std::uint8_t {
  declare,     ///< Variable `target` starts as `values[0]`.
  assign,      ///< It becomes `values[0]`.
  across,      ///< It becomes `values[0]`, whose root is a subgroup operation.
  store,       ///< Element `values[0]` of array `target` becomes `values[1]`.
  atomic,      ///< It is combined with `values[1]` by `op`.
  exchange,    ///< Either of those, in shared memory, if `values[2]`, and between two barriers.
  barrier,     ///< On its own.
  branch,      ///< `bodies[0]` if `values[0]`, and else `bodies[1]`.
  choice,      ///< A switch on `values[0]`: body `i` has labels `2 * i - 2` and `2 * i - 1`.
  range,       ///< Variable `target` goes from `values[0]` to `values[1]` by `values[2]`.
  while_loop,  ///< While `values[1]`. It starts as `values[0]`, and is `values[2]` before a body.
  for_loop,    ///< The same, but it becomes `values[2]` after a body.
  leave_loop,
  next_turn,
  leave_kernel
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  Kind kind;
  int target = 0;
  std::vector<Expr> values{};
  std::vector<Body> bodies{};
  /// `constant` for a plain store. In a switch, it makes the last body the default.
  Op op = Op::constant;
};

enum class Space : std::uint8_t { input, output, shared, local };

struct Array {
  Space space;
  DType type;
  int size;
  /// At the start, for inputs and outputs.
  std::vector<Bits> contents{};
};

struct Program {
  std::array<int, 3> grid{1, 1, 1};
  std::array<int, 3> block{1, 1, 1};
  bool bounds_checks = true;
  std::array<int, 2> parameters{};
  int variables = 0;
  std::vector<Array> arrays;
  Body body;

  int threads() const { return block[0] * block[1] * block[2]; }
  int blocks() const { return grid[0] * grid[1] * grid[2]; }
};

/// The contents of each array at the end. Only those of outputs mean anything.
using Memory = std::vector<std::vector<Bits>>;

/// It has no races and does nothing unspecified, whatever the size of a subgroup.
Program generate(std::uint64_t seed, bool has_f64);
std::string text_of(const Program& program);
std::string text_of(DType type, Bits value);

/// On the default device, through the public language.
Memory run_on_device(const Program& program);
/// Shares no code with Kiln. Throws `std::logic_error` at anything unspecified.
Memory interpret(const Program& program, int subgroup_size);

// The interpreter's arithmetic.

constexpr int width_of(DType type) { return type == DType::boolean ? 1 : 8 * size_of(type); }
constexpr Bits wrap(DType type, Bits bits) { return bits & ~Bits{0} >> (64 - width_of(type)); }
/// Whether overflow is undefined.
constexpr bool is_wide_signed(DType type) { return type == DType::i32 || type == DType::i64; }

/// Exactly, for every type.
long double number_of(DType type, Bits bits);
/// Rounds to nearest even for a float, and truncates for an integer.
Bits bits_of(DType type, long double number);
/// An operation on values alone. `from` is the type of the first.
Bits compute(Op op, DType type, DType from, Bits a, Bits b = 0, Bits c = 0);

}  // namespace kiln::test::random_kernels
