#pragma once

#include <cstdint>

#include "kernels/function.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "lang/math.hpp"
#include "tensor/tape.hpp"

// An elementwise operation is one definition: how it is typed, its maths in the kernel language,
// and its derivative in tensor operations.
namespace kiln {

/// bool, then the integers, then the floats.
constexpr int kind_of(DType type) { return is_floating(type) ? 2 : (is_integer(type) ? 1 : 0); }

enum class Typing : std::uint8_t {
  any,        ///< The operands' common type; bools are computed as integers.
  number,     ///< The same, but not bool.
  floating,   ///< The same, with integers and bools as f32.
  bits,       ///< Integers or bools.
  predicate,  ///< Compares in the common type, and gives bool.
  selection,  ///< A bool, then operands of a common type.
};

struct ElementwiseOp {
  const kernels::Function& function;
  Typing typing;
  /// Null where the derivative is zero.
  Tensor (*derivative)(const Step& step, const Tensor& gradient, int which) = nullptr;

  /// Promotes, broadcasts, records and tapes.
  Tensor apply(std::initializer_list<Operand> operands) const;
};

using kernels::Cost;
using kernels::Function;
using kernels::Operands;

/// The body of a function that is one instruction.
template <ir::Op op>
lang::Value instruction(const Operands& x) {
  return ir::info(op).op_class == ir::OpClass::unary ? lang::unary(op, x[0])
                                                     : lang::binary(op, x[0], x[1]);
}

}  // namespace kiln
