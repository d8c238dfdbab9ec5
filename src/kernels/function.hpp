#pragma once

#include <array>
#include <cstdint>

#include "lang/value.hpp"

namespace kiln::runtime {
class Module;
}

namespace kiln::kernels {

inline constexpr int max_operands = 3;

using Operands = std::array<lang::Value, max_operands>;

/// A cheap function is worth recomputing to save a pass over memory.
enum class Cost : std::uint8_t { cheap, costly };

/// An elementwise function. Its 16-bit float operands arrive as f32, and its result is converted to
/// the dtype that the operation has. Its address is its identity.
struct Function {
  const char* name;
  Cost cost;
  lang::Value (*body)(const Operands& x);
};

/// A user's kernel, which has a module in place of a body.
struct CallFunction : Function {
  const runtime::Module* module;
  bool prints;
};

/// Gives its operand, so it only converts or copies.
extern const Function identity_function;

// The two that the planner must recognise in a softmax. The rest are defined beside their
// derivatives.
extern const Function subtract_function;
extern const Function exp_function;

/// `op` with integers wrapping round, where the kernel language leaves signed overflow undefined.
lang::Value wrapping(ir::Op op, const lang::Value& a, const lang::Value& b);

enum class Reduction : std::uint8_t {
  sum,
  prod,
  max,
  min,
  argmax,  ///< Of a value and its position.
  argmin,
  /// `sum(weight * exp(x - max(x)))` of `x` and an optional weight, in one pass. NaN unless the
  /// maximum is finite.
  sum_exp,
  /// The same for a part of a row, which gives zero if it is all minus infinity.
  partial_sum_exp,
};

}  // namespace kiln::kernels
