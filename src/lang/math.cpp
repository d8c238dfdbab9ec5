#include "lang/math.hpp"

#include <limits>
#include <numbers>

#include "core/bits.hpp"
#include "lang/builder.hpp"

namespace kiln::lang {
namespace {

/// `x = n * ln(2) + r`, and `exp(r) = 1 + r + r^2 * series`.
struct Exponential {
  Value n;
  Value n_bits;  ///< Only the low 22 count.
  Value r;
  Value series;
};

Exponential reduce_exponential(const Value& x) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  constexpr float shifter = 0x1.8p23F;
  constexpr float ln2_high = 0x1.62e4p-1F;
  const Value shifted = fma(x, std::numbers::log2e, shifter);
  const Value n = shifted - shifter;
  const Value r = fma(n, ln2_high - std::numbers::ln2, fma(n, -ln2_high, x));
  // A minimax fit, for the relative error of `exp(r) - 1`.
  return {n, bitcast(shifted, DType::u32), r,
          polynomial(r, {0.0013882509, 0.00836658061, 0.0416672018, 0.166665432, 0.499999981})};
}

/// Only the low 9 bits of `exponent` count.
Value power_of_two(const Value& exponent) { return bitcast((exponent + 127) << 23, DType::f32); }

}  // namespace

Value exp(const Value& x) {
  // A call into libmvec spills every vector register, which costs more than `exp` itself.
  if (x.type() != DType::f32 || !target().is_cpu()) return unary(ir::Op::exp, x);
  const auto [n, n_bits, r, series] = reduce_exponential(max(-104.0F, min(89.0F, x)));
  const Value fraction = fma(fma(series, r, 1), r, 1);
  if (target().subgroup_size == 16) return binary(ir::Op::scale, fraction, n);
  // Two factors, since one cannot reach infinity or the subnormal numbers.
  const Value half = n_bits >> 1;
  return fraction * power_of_two(half) * power_of_two(n_bits - half);
}

Value tanh(const Value& x) {
  // PoCL's own never reaches 1.
  if (x.type() != DType::f32 || target().language == ir::Language::cuda)
    return unary(ir::Op::tanh, x);
  const auto [n, n_bits, r, series] = reduce_exponential(min(20.0F, 2 * abs(x)));
  const Value scale = power_of_two(n_bits);
  const Value expm1 = fma(fma(r * r, series, r), scale, scale - 1);
  return copysign(expm1 / (expm1 + 2), x);
}

Value isfinite(const Value& x) { return abs(x) < std::numeric_limits<double>::infinity(); }

Value copysign(const Value& magnitude, const Value& sign) {
  const DType bits = bits_type(sign.type());
  const Value sign_bit = constant(bits, std::uint64_t{1} << (8 * size_of(bits) - 1));
  return bitcast(
      (bitcast(cast(magnitude, sign.type()), bits) & ~sign_bit) | (bitcast(sign, bits) & sign_bit),
      sign.type());
}

Value polynomial(const Value& x, std::initializer_list<double> coefficients) {
  Value result = *coefficients.begin();
  for (const double* next = coefficients.begin() + 1; next != coefficients.end(); ++next)
    result = fma(result, x, *next);
  return result;
}

}  // namespace kiln::lang
