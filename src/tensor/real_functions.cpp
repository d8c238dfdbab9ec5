#include <numbers>

#include "tensor/elementwise_op.hpp"
#include "tensor/primitives.hpp"

namespace kiln {
namespace {

using ir::Op;
using lang::Value;

/// Applies `function`, whose derivative at `x`, where it gives `y`, is `Slope(x, y)`.
template <class Slope>
Tensor apply(const Function& function, const Tensor& x, Slope /*slope*/) {
  const auto derivative = [](const Step& step, const Tensor& gradient, int) {
    return gradient * Slope()(step.inputs[0], step.result);
  };
  return ElementwiseOp{function, Typing::floating, derivative}.apply({x});
}

constexpr double sqrt_half = std::numbers::sqrt2 / 2;

Value normal_distribution(const Value& x) {
  // In the lower tail erfc magnifies the rounding of its argument, so that is corrected for.
  const Value t = x * -sqrt_half;
  const double rounded_constant =
      x.type() == DType::f32 ? static_cast<float>(sqrt_half) : sqrt_half;
  const Value rounding = lang::fma(x, rounded_constant - sqrt_half, lang::fma(x, -sqrt_half, -t));
  const Value tail = lang::unary(Op::erfc, t) * 0.5;
  return lang::select((t > 1) & (tail > 0), lang::fma(tail, -2 * t * rounding, tail), tail);
}

/// To 13 bits, which is enough for a 16-bit result, at a third of the cost.
Value coarse_normal_distribution(const Value& x) {
  // A minimax fit of the logarithm of the lower tail, from 0 to 14.
  const Value logarithm = lang::polynomial(
      lang::abs(x), {2.09467088e-08, -1.32052711e-06, 3.56670064e-05, -0.000546118692,
                     0.00532838753, -0.0358112834, -0.319859773, -0.796973875, -0.693226562});
  const Value tail = lang::select(lang::abs(x) < 14, lang::exp(logarithm), 0);
  return lang::select(x < 0, tail, 1 - tail);
}

}  // namespace

Tensor reciprocal(const Tensor& x) {
  static constexpr Function function{"reciprocal", Cost::costly,
                                     [](const Operands& v) { return 1 / v[0]; }};
  return apply(function, x, [](const Tensor&, const Tensor& y) { return -y * y; });
}

Tensor sqrt(const Tensor& x) {
  static constexpr Function function{"sqrt", Cost::costly, instruction<Op::sqrt>};
  return apply(function, x, [](const Tensor&, const Tensor& y) { return 0.5 / y; });
}

Tensor rsqrt(const Tensor& x) {
  static constexpr Function function{"rsqrt", Cost::costly,
                                     [](const Operands& v) { return 1 / lang::sqrt(v[0]); }};
  return apply(function, x, [](const Tensor&, const Tensor& y) { return -0.5 * y * y * y; });
}

Tensor exp(const Tensor& x) {
  return apply(kernels::exp_function, x, [](const Tensor&, const Tensor& y) { return y; });
}

Tensor expm1(const Tensor& x) {
  static constexpr Function function{"expm1", Cost::costly, instruction<Op::expm1>};
  return apply(function, x, [](const Tensor& v, const Tensor&) { return exp(v); });
}

Tensor log(const Tensor& x) {
  static constexpr Function function{"log", Cost::costly, instruction<Op::log>};
  return apply(function, x, [](const Tensor& v, const Tensor&) { return reciprocal(v); });
}

Tensor log1p(const Tensor& x) {
  static constexpr Function function{"log1p", Cost::costly, instruction<Op::log1p>};
  return apply(function, x, [](const Tensor& v, const Tensor&) { return reciprocal(1 + v); });
}

Tensor sin(const Tensor& x) {
  static constexpr Function function{"sin", Cost::costly, instruction<Op::sin>};
  return apply(function, x, [](const Tensor& v, const Tensor&) { return cos(v); });
}

Tensor cos(const Tensor& x) {
  static constexpr Function function{"cos", Cost::costly, instruction<Op::cos>};
  return apply(function, x, [](const Tensor& v, const Tensor&) { return -sin(v); });
}

Tensor tanh(const Tensor& x) {
  static constexpr Function function{"tanh", Cost::costly,
                                     [](const Operands& v) { return lang::tanh(v[0]); }};
  return apply(function, x, [](const Tensor&, const Tensor& y) { return 1 - y * y; });
}

Tensor erf(const Tensor& x) {
  static constexpr Function function{"erf", Cost::costly, instruction<Op::erf>};
  return apply(function, x, [](const Tensor& v, const Tensor&) {
    return 2 * std::numbers::inv_sqrtpi * exp(-v * v);
  });
}

Tensor sigmoid(const Tensor& x) {
  static constexpr Function function{"sigmoid", Cost::costly,
                                     [](const Operands& v) { return 1 / (1 + lang::exp(-v[0])); }};
  return apply(function, x, [](const Tensor&, const Tensor& y) { return y * (1 - y); });
}

Tensor gelu(const Tensor& x) {
  static constexpr Function function{
      "gelu", Cost::costly, [](const Operands& v) { return v[0] * normal_distribution(v[0]); }};
  static constexpr Function coarse{"gelu", Cost::costly, [](const Operands& v) {
                                     return v[0] * coarse_normal_distribution(v[0]);
                                   }};
  return apply(is_half(x.dtype()) ? coarse : function, x, [](const Tensor& v, const Tensor&) {
    const Tensor t = widen(v) * sqrt_half;
    return astype(0.5 * (1 + erf(t)) + std::numbers::inv_sqrtpi * t * exp(-t * t), v.dtype());
  });
}

Tensor relu(const Tensor& x) {
  static constexpr Function function{"relu", Cost::cheap,
                                     [](const Operands& v) { return lang::max(0, v[0]); }};
  // From the result, which the next layer needs stored anyway.
  const auto derivative = [](const Step& step, const Tensor& gradient, int) {
    return where(step.result > 0, gradient, 0);
  };
  return ElementwiseOp{function, Typing::any, derivative}.apply({x});
}

}  // namespace kiln
