#include "kiln/core/dtype.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ostream>

#include "core/fail.hpp"

namespace kiln {
namespace {

/// A 16-bit binary floating-point format.
struct Format {
  int fraction_bits;

  int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  int one() const { return 1 << fraction_bits; }
  int infinity() const { return 0x8000 - one(); }

  std::uint16_t encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign | infinity() | (one() / 2);
    if (std::isinf(value)) return sign | infinity();
    const int exponent = std::max(std::ilogb(value), 1 - bias());
    const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    // The leading bit of `steps`, and any carry out of the rounding, land in the exponent field.
    return sign | std::min((exponent + bias() - 1) * one() + static_cast<int>(steps), infinity());
  }

  float decode(std::uint16_t bits) const {
    const int magnitude = bits & 0x7fff;
    const int exponent = std::max(magnitude / one(), 1);
    float value = std::ldexp(static_cast<float>(magnitude - (exponent - 1) * one()),
                             exponent - bias() - fraction_bits);
    if (magnitude == infinity()) value = std::numeric_limits<float>::infinity();
    if (magnitude > infinity()) value = std::numeric_limits<float>::quiet_NaN();
    return magnitude == bits ? value : -value;
  }
};

constexpr Format binary16{10};
constexpr Format brain16{7};

}  // namespace

Float16::Float16(double value) : bits(binary16.encode(value)) {}
Float16::operator float() const { return binary16.decode(bits); }
BFloat16::BFloat16(double value) : bits(brain16.encode(value)) {}
BFloat16::operator float() const { return brain16.decode(bits); }

std::string_view name_of(DType type) {
  static constexpr std::array<std::string_view, 13> names{
      "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"};
  return names.at(static_cast<std::size_t>(type));
}

std::ostream& operator<<(std::ostream& out, DType type) { return out << name_of(type); }

DType result_type(DType a, DType b) {
  if (a == b) return a;
  const auto [low, high] = std::minmax(a, b);
  if (is_half(low) && is_half(high)) return DType::f32;
  if (!is_signed_integer(low) || !is_unsigned_integer(high)) return high;
  if (high == DType::u64) fail("no type holds both {} and {}; convert one with astype", a, b);
  return integer_type(std::max(size_of(low), 2 * size_of(high)), true);
}

}  // namespace kiln
