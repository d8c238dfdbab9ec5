#include "lang/math.hpp"

#include <limits>
#include <numbers>

#include "core/bits.hpp"
#include "lang/builder.hpp"

namespace kiln::lang {
namespace {

/// `exp(x) = 2^exponent * (1 + excess)`.
struct Exponential {
  Value exponent;
  Value excess;
};

Exponential reduce_exponential(const Value& x) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  constexpr float shifter = 0x1.8p23F;
  constexpr float ln2_high = 0x1.62e4p-1F;
  const Value shifted = fma(x, std::numbers::log2e, shifter);
  const Value n = shifted - shifter;
  const Value r = fma(n, ln2_high - std::numbers::ln2, fma(n, -ln2_high, x));
  const Value series =
      polynomial(r, {1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2});
  return {bitcast(shifted, DType::u32), fma(r * r, series, r)};
}

/// Only the low 9 bits of `exponent` count.
Value power_of_two(const Value& exponent) { return bitcast((exponent + 127) << 23, DType::f32); }

}  // namespace

Value exp(const Value& x) {
  // A call into libmvec spills every vector register, which costs more than `exp` itself.
  if (x.type() != DType::f32 || !target().is_cpu()) return unary(ir::Op::exp, x);
  const auto [exponent, excess] = reduce_exponential(max(-104.0F, min(89.0F, x)));
  // Two factors, since one cannot reach infinity or the subnormal numbers.
  const Value half = exponent >> 1;
  const Value first = power_of_two(half);
  return fma(excess, first, first) * power_of_two(exponent - half);
}

Value tanh(const Value& x) {
  // PoCL's own never reaches 1.
  if (x.type() != DType::f32 || target().language == ir::Language::cuda)
    return unary(ir::Op::tanh, x);
  const auto [exponent, excess] = reduce_exponential(min(20.0F, 2 * abs(x)));
  const Value scale = power_of_two(exponent);
  const Value expm1 = fma(excess, scale, scale - 1);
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
