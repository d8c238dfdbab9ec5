#include "tensor/elementwise_op.hpp"

namespace kiln {
namespace {

using ir::Op;

Tensor truth(const Tensor& x) { return astype(x, DType::boolean); }

}  // namespace

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  static constexpr Function function{
      "where", Cost::cheap, [](const Operands& x) { return lang::select(x[0], x[1], x[2]); }};
  const auto derivative = [](const Step& step, const Tensor& gradient, int which) {
    return which == 1 ? where(step.inputs[0], gradient, 0) : where(step.inputs[0], 0, gradient);
  };
  return ElementwiseOp{function, Typing::selection, derivative}.apply({condition, a, b});
}

Tensor equal(const Operand& a, const Operand& b) {
  static constexpr Function function{"equal", Cost::cheap, instruction<Op::eq>};
  return ElementwiseOp{function, Typing::predicate}.apply({a, b});
}

Tensor not_equal(const Operand& a, const Operand& b) {
  static constexpr Function function{"not_equal", Cost::cheap, instruction<Op::ne>};
  return ElementwiseOp{function, Typing::predicate}.apply({a, b});
}

Tensor less(const Operand& a, const Operand& b) {
  static constexpr Function function{"less", Cost::cheap, instruction<Op::lt>};
  return ElementwiseOp{function, Typing::predicate}.apply({a, b});
}

Tensor less_equal(const Operand& a, const Operand& b) {
  static constexpr Function function{"less_equal", Cost::cheap, instruction<Op::le>};
  return ElementwiseOp{function, Typing::predicate}.apply({a, b});
}

Tensor greater(const Operand& a, const Operand& b) {
  static constexpr Function function{"greater", Cost::cheap,
                                     [](const Operands& x) { return x[0] > x[1]; }};
  return ElementwiseOp{function, Typing::predicate}.apply({a, b});
}

Tensor greater_equal(const Operand& a, const Operand& b) {
  static constexpr Function function{"greater_equal", Cost::cheap,
                                     [](const Operands& x) { return x[0] >= x[1]; }};
  return ElementwiseOp{function, Typing::predicate}.apply({a, b});
}

Tensor isnan(const Tensor& x) { return not_equal(x, x); }
Tensor isinf(const Tensor& x) {
  return is_floating(x.dtype()) ? abs(x) == constants::inf : isnan(x);
}
Tensor isfinite(const Tensor& x) {
  return is_floating(x.dtype()) ? abs(x) < constants::inf : equal(x, x);
}

Tensor logical_and(const Tensor& a, const Tensor& b) { return truth(a) & truth(b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return truth(a) | truth(b); }
Tensor logical_not(const Tensor& x) { return ~truth(x); }

Tensor bitwise_and(const Operand& a, const Operand& b) {
  static constexpr Function function{"bitwise_and", Cost::cheap, instruction<Op::bit_and>};
  return ElementwiseOp{function, Typing::bits}.apply({a, b});
}

Tensor bitwise_or(const Operand& a, const Operand& b) {
  static constexpr Function function{"bitwise_or", Cost::cheap, instruction<Op::bit_or>};
  return ElementwiseOp{function, Typing::bits}.apply({a, b});
}

Tensor bitwise_xor(const Operand& a, const Operand& b) {
  static constexpr Function function{"bitwise_xor", Cost::cheap, instruction<Op::bit_xor>};
  return ElementwiseOp{function, Typing::bits}.apply({a, b});
}

Tensor bitwise_invert(const Tensor& x) {
  static constexpr Function function{"bitwise_invert", Cost::cheap, instruction<Op::bit_not>};
  return ElementwiseOp{function, Typing::bits}.apply({x});
}

}  // namespace kiln
