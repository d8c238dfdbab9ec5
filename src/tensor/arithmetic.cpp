#include "core/fail.hpp"
#include "lang/statements.hpp"
#include "tensor/elementwise_op.hpp"

namespace kiln {
namespace {

using ir::Op;
using kernels::wrapping;
using lang::Value;

Value negated(const Value& x) { return is_floating(x.type()) ? -x : wrapping(Op::sub, 0, x); }

/// The quotient rounded down, and the remainder that goes with it, as NumPy computes them.
std::pair<Value, Value> floor_divide_and_remainder(const Value& a, const Value& b) {
  const DType type = a.type();
  Value divisor = b;
  if (is_integer(type))
    divisor = lang::select(is_signed_integer(type) ? (b == 0) | (b == -1) : b == 0, 1, b);
  const Value truncated = a % divisor;
  const Value adjusts = (truncated != 0) & ((truncated < 0) ^ (b < 0));
  const Value remainder = lang::select(adjusts, wrapping(Op::add, truncated, b), truncated);
  if (is_integer(type)) {
    return {lang::select(divisor == b, a / divisor - lang::cast(adjusts, type),
                         wrapping(Op::mul, a, b)),
            remainder};
  }
  const Value quotient = lang::unary(Op::rint, (a - truncated) / b - lang::cast(adjusts, type));
  return {
      lang::select(b == 0, a / b, lang::select(quotient == 0, lang::copysign(0, a / b), quotient)),
      lang::select(remainder == 0, lang::copysign(0, b), remainder)};
}

Value integer_power(const Value& base, const Value& exponent) {
  const DType type = base.type();
  const lang::Variable result(lang::constant(type, 1));
  const lang::Variable square(base);
  lang::loop(0, 8 * size_of(type), 1, [&](const Value& bit) {
    const Value is_set = ((exponent >> lang::cast(bit, type)) & 1) != 0;
    result.set(lang::select(is_set, wrapping(Op::mul, result.get(), square.get()), result.get()));
    square.set(wrapping(Op::mul, square.get(), square.get()));
  });
  if (!is_signed_integer(type)) return result.get();
  // A negative power truncates to zero, unless the base is 1 or -1.
  return lang::select((exponent < 0) & (base != 1) & (base != -1), 0, result.get());
}

/// Ties share the gradient.
Tensor extreme_derivative(const Step& step, const Tensor& gradient, int which) {
  return where(step.inputs[which] != step.result, 0,
               where(step.inputs[0] == step.inputs[1], gradient * 0.5, gradient));
}

template <Op op>
Tensor round_with(const Tensor& x) {
  static constexpr Function function{"round", Cost::cheap, instruction<op>};
  return is_floating(x.dtype()) ? ElementwiseOp{function, Typing::floating}.apply({x}) : x;
}

Tensor& assign(const char* operation, Tensor& target, const Tensor& value) {
  if (value.shape() != target.shape())
    fail("{}: the result has shape {}, but the target has {}", operation, value.shape(),
         target.shape());
  if (kind_of(value.dtype()) != kind_of(target.dtype())) {
    fail("{}: the result is {}, but the target is {}; convert with astype, or assign with =",
         operation, value.dtype(), target.dtype());
  }
  return target = astype(value, target.dtype());
}

}  // namespace

Tensor add(const Operand& a, const Operand& b) {
  static constexpr Function function{
      "add", Cost::cheap, [](const Operands& x) { return wrapping(Op::add, x[0], x[1]); }};
  return ElementwiseOp{function, Typing::any, pass_gradient}.apply({a, b});
}

Tensor subtract(const Operand& a, const Operand& b) {
  const auto derivative = [](const Step&, const Tensor& gradient, int which) {
    return which == 0 ? gradient : -gradient;
  };
  return ElementwiseOp{kernels::subtract_function, Typing::number, derivative}.apply({a, b});
}

Tensor multiply(const Operand& a, const Operand& b) {
  static constexpr Function function{
      "multiply", Cost::cheap, [](const Operands& x) { return wrapping(Op::mul, x[0], x[1]); }};
  const auto derivative = [](const Step& step, const Tensor& gradient, int which) {
    return gradient * step.inputs[1 - which];
  };
  return ElementwiseOp{function, Typing::any, derivative}.apply({a, b});
}

Tensor divide(const Operand& a, const Operand& b) {
  static constexpr Function function{"divide", Cost::costly, instruction<Op::div>};
  const auto derivative = [](const Step& step, const Tensor& gradient, int which) {
    return (which == 0 ? gradient : -gradient * step.result) / step.inputs[1];
  };
  return ElementwiseOp{function, Typing::floating, derivative}.apply({a, b});
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  static constexpr Function function{"floor_divide", Cost::costly, [](const Operands& x) {
                                       return floor_divide_and_remainder(x[0], x[1]).first;
                                     }};
  return ElementwiseOp{function, Typing::number}.apply({a, b});
}

Tensor remainder(const Operand& a, const Operand& b) {
  static constexpr Function function{"remainder", Cost::costly, [](const Operands& x) {
                                       return floor_divide_and_remainder(x[0], x[1]).second;
                                     }};
  const auto derivative = [](const Step& step, const Tensor& gradient, int which) {
    return which == 0 ? gradient : -gradient * floor_divide(step.inputs[0], step.inputs[1]);
  };
  return ElementwiseOp{function, Typing::number, derivative}.apply({a, b});
}

Tensor pow(const Operand& a, const Operand& b) {
  static constexpr Function function{"pow", Cost::costly, [](const Operands& x) {
                                       return is_floating(x[0].type()) ? instruction<Op::pow>(x)
                                                                       : integer_power(x[0], x[1]);
                                     }};
  const auto derivative = [](const Step& step, const Tensor& gradient, int which) {
    const Tensor& base = step.inputs[0];
    const Tensor& exponent = step.inputs[1];
    return gradient * (which == 0
                           ? where(exponent == 0, 0, exponent * pow(base, exponent - 1))
                           : where((base == 0) & (exponent >= 0), 0, step.result * log(base)));
  };
  return ElementwiseOp{function, Typing::number, derivative}.apply({a, b});
}

Tensor maximum(const Operand& a, const Operand& b) {
  static constexpr Function function{"maximum", Cost::cheap, instruction<Op::max>};
  return ElementwiseOp{function, Typing::any, extreme_derivative}.apply({a, b});
}

Tensor minimum(const Operand& a, const Operand& b) {
  static constexpr Function function{"minimum", Cost::cheap, instruction<Op::min>};
  return ElementwiseOp{function, Typing::any, extreme_derivative}.apply({a, b});
}

Tensor clip(const Tensor& x, const Operand& low, const Operand& high) {
  static constexpr Function function{"clip", Cost::cheap, [](const Operands& v) {
                                       return lang::min(lang::max(v[0], v[1]), v[2]);
                                     }};
  const auto derivative = [](const Step& step, const Tensor& gradient, int which) {
    Tensor is_source = step.inputs[which] == step.result;
    for (int earlier = 0; earlier < which; ++earlier)
      is_source = is_source & (step.inputs[earlier] != step.result);
    return where(is_source, gradient, 0);
  };
  return ElementwiseOp{function, Typing::any, derivative}.apply({x, low, high});
}

Tensor negative(const Tensor& x) {
  static constexpr Function function{"negative", Cost::cheap,
                                     [](const Operands& v) { return negated(v[0]); }};
  return ElementwiseOp{function, Typing::number,
                       [](const Step&, const Tensor& gradient, int) { return -gradient; }}
      .apply({x});
}

Tensor abs(const Tensor& x) {
  static constexpr Function function{"abs", Cost::cheap, [](const Operands& v) {
                                       return is_floating(v[0].type())
                                                  ? lang::abs(v[0])
                                                  : lang::select(v[0] < 0, negated(v[0]), v[0]);
                                     }};
  const auto derivative = [](const Step& step, const Tensor& gradient, int) {
    return gradient * sign(step.inputs[0]);
  };
  return ElementwiseOp{function, Typing::any, derivative}.apply({x});
}

Tensor sign(const Tensor& x) {
  static constexpr Function function{"sign", Cost::cheap, [](const Operands& v) {
                                       const Value unit = lang::cast(v[0] > 0, v[0].type()) -
                                                          lang::cast(v[0] < 0, v[0].type());
                                       return lang::select(lang::isnan(v[0]), v[0], unit);
                                     }};
  return ElementwiseOp{function, Typing::any}.apply({x});
}

Tensor square(const Tensor& x) { return x * x; }

Tensor floor(const Tensor& x) { return round_with<Op::floor>(x); }
Tensor ceil(const Tensor& x) { return round_with<Op::ceil>(x); }
Tensor trunc(const Tensor& x) { return round_with<Op::trunc>(x); }
Tensor round(const Tensor& x) { return round_with<Op::rint>(x); }

Tensor& operator+=(Tensor& a, const Operand& b) { return assign("+=", a, a + b); }
Tensor& operator-=(Tensor& a, const Operand& b) { return assign("-=", a, a - b); }
Tensor& operator*=(Tensor& a, const Operand& b) { return assign("*=", a, a * b); }
Tensor& operator/=(Tensor& a, const Operand& b) { return assign("/=", a, a / b); }

}  // namespace kiln
