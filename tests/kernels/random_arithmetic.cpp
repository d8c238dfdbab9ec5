// What each operation means, in numbers that are wide enough to be exact.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "kernels/random_program.hpp"

namespace kiln::test::random_kernels {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);
__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

void require(bool is_specified, const char* what) {
  if (!is_specified) throw std::logic_error(std::string("the generator allowed ") + what);
}

Wide lowest(DType type) { return is_signed_integer(type) ? -(Wide{1} << (width_of(type) - 1)) : 0; }
Wide highest(DType type) { return lowest(type) + (Wide{1} << width_of(type)) - 1; }
Wide integer_of(DType type, Bits bits) {
  return bits > highest(type) ? bits - (Wide{1} << width_of(type)) : bits;
}

struct HalfFormat {
  explicit HalfFormat(DType type)
      : fraction(type == DType::f16 ? 10 : 7),
        least_exponent(type == DType::f16 ? -14 : -126),
        infinity(0x7fff >> fraction << fraction) {}

  int fraction;
  int least_exponent;
  int infinity;
};

long double decode(const HalfFormat& format, Bits bits) {
  const auto magnitude = static_cast<int>(bits & 0x7fff);
  const int binade = std::max((magnitude >> format.fraction) - 1, 0);
  long double number = std::ldexp(magnitude - (binade << format.fraction),
                                  binade + format.least_exponent - format.fraction);
  if (magnitude >= format.infinity) number = magnitude == format.infinity ? INFINITY : NAN;
  return bits >> 15 != 0 ? -number : number;
}

Bits encode(const HalfFormat& format, long double number) {
  const Bits sign = std::signbit(number) ? 0x8000 : 0;
  if (!std::isfinite(number)) return std::isnan(number) ? 0x7fff : sign | format.infinity;
  const int exponent = std::max(std::ilogb(number), format.least_exponent);
  const auto steps =
      static_cast<int>(std::rint(std::ldexp(std::abs(number), format.fraction - exponent)));
  return sign |
         std::min(((exponent - format.least_exponent) << format.fraction) + steps, format.infinity);
}

/// Rounded to odd, so that rounding it again to a narrower type is as good as rounding once.
double sticky_sum(double a, double b) {
  const double sum = a + b;
  const double error = (a - (sum - (sum - a))) + (b - (sum - a));
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<Bits>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, error * INFINITY);
}

/// A double has enough digits for a second rounding of these to be harmless.
double on_floats(Op op, DType type, double a, double b, double c) {
  switch (op) {
    case Op::negate: return -a;
    case Op::abs: return std::abs(a);
    case Op::sign: return a > 0 ? 1 : (a < 0 ? -1 : a);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::remainder: return std::fmod(a, b);
    case Op::min: return std::isnan(b) ? b : std::min(a, b);
    case Op::max: return std::isnan(b) ? b : std::max(a, b);
    case Op::clamp: return on_floats(Op::min, type, on_floats(Op::max, type, a, b, 0), c, 0);
    case Op::fma: return type == DType::f64 ? std::fma(a, b, c) : sticky_sum(a * b, c);
    case Op::sqrt: return std::sqrt(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::trunc: return std::trunc(a);
    case Op::round: return std::round(a);
    case Op::rint: return std::rint(a);
    case Op::copysign: return std::copysign(a, b);
    case Op::isnan: return std::isnan(a);
    case Op::isinf: return std::isinf(a);
    case Op::isfinite: return std::isfinite(a);
    default: throw std::logic_error("not an operation on floats");
  }
}

Wide on_integers(Op op, DType type, Wide a, Wide b, Wide c) {
  const int width = width_of(type);
  const Bits bits = wrap(type, static_cast<Bits>(a));
  const auto count = static_cast<int>(b & (width - 1));
  // Only a product of two u64 wraps, and it keeps the bits that matter.
  const auto product = static_cast<UnsignedWide>(a) * static_cast<UnsignedWide>(b);
  switch (op) {
    case Op::negate: return -a;
    case Op::abs: return a < 0 ? -a : a;
    case Op::sign: return std::clamp<Wide>(a, -1, 1);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return static_cast<Wide>(product);
    case Op::fma: return static_cast<Wide>(product + c);
    case Op::divide:
    case Op::remainder:
      require(b != 0 && a / b <= highest(type), "a division by zero, or one that overflows");
      return op == Op::divide ? a / b : a % b;
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::clamp: return std::min(std::max(a, b), c);
    case Op::invert: return ~a;
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left: return integer_of(type, wrap(type, bits << count));
    case Op::shift_right: return a >> count;
    case Op::popcount: return std::popcount(bits);
    case Op::countl_zero: return std::countl_zero(bits) - (64 - width);
    case Op::countr_zero: return std::min(std::countr_zero(bits), width);
    case Op::reverse_bits: {
      Bits reversed = 0;
      for (int i = 0; i < width; ++i) reversed = reversed << 1 | (bits >> i & 1);
      return integer_of(type, reversed);
    }
    case Op::mul_hi: return static_cast<Wide>(product) >> width;
    case Op::add_sat: return std::clamp(a + b, lowest(type), highest(type));
    case Op::sub_sat: return std::clamp(a - b, lowest(type), highest(type));
    default: throw std::logic_error("not an operation on integers");
  }
}

}  // namespace

long double number_of(DType type, Bits bits) {
  if (type == DType::f64) return std::bit_cast<double>(bits);
  if (type == DType::f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return is_half(type) ? decode(HalfFormat(type), bits)
                       : static_cast<long double>(integer_of(type, bits));
}

Bits bits_of(DType type, long double number) {
  if (type == DType::boolean) return number != 0 ? 1 : 0;
  if (type == DType::f64) return std::bit_cast<Bits>(static_cast<double>(number));
  if (type == DType::f32) return std::bit_cast<std::uint32_t>(static_cast<float>(number));
  if (is_half(type)) return encode(HalfFormat(type), number);
  require(std::trunc(number) >= static_cast<long double>(lowest(type)) &&
              std::trunc(number) <= static_cast<long double>(highest(type)),
          "a cast that is out of range");
  return wrap(type, static_cast<Bits>(static_cast<Wide>(number)));
}

Bits compute(Op op, DType type, DType from, Bits a, Bits b, Bits c) {
  const auto number = [&](Bits bits) { return number_of(from, bits); };
  switch (op) {
    case Op::select: return a != 0 ? b : c;
    case Op::bitcast: return a;
    case Op::cast:
      if (is_floating(from) || !is_integer(type)) return bits_of(type, number(a));
      return wrap(type, static_cast<Bits>(integer_of(from, a)));
    case Op::saturating_cast:
      if (std::isnan(number(a))) return 0;
      return bits_of(type,
                     std::clamp<long double>(number(a), static_cast<long double>(lowest(type)),
                                             static_cast<long double>(highest(type))));
    case Op::equal: return number(a) == number(b);
    case Op::not_equal: return number(a) != number(b);
    case Op::less: return number(a) < number(b);
    case Op::less_equal: return number(a) <= number(b);
    case Op::greater: return number(a) > number(b);
    case Op::greater_equal: return number(a) >= number(b);
    default: break;
  }
  if (is_floating(from)) {
    return bits_of(type, on_floats(op, from, static_cast<double>(number(a)),
                                   static_cast<double>(number(b)), static_cast<double>(number(c))));
  }
  const Wide result =
      on_integers(op, from, integer_of(from, a), integer_of(from, b), integer_of(from, c));
  require(!is_wide_signed(from) || (result >= lowest(from) && result <= highest(from)),
          "signed overflow");
  return wrap(type, static_cast<Bits>(result));
}

}  // namespace kiln::test::random_kernels
