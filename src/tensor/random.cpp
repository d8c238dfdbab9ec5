// Only exactly rounded operations are used, so that every device gives the same bits.
#include <array>
#include <cmath>
#include <numbers>

#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/random.hpp"
#include "kiln/tensor/reductions.hpp"
#include "tensor/elementwise_op.hpp"
#include "tensor/primitives.hpp"

namespace kiln::random {
namespace {

using lang::Value;

/// Threefry-2x32 with 20 rounds (Salmon et al., 2011), on the host's or the device's words.
template <class Word>
std::array<Word, 2> threefry(const std::array<Word, 2>& key, std::array<Word, 2> x) {
  static constexpr std::array<int, 8> rotations{13, 15, 26, 6, 17, 29, 16, 24};
  const std::array<Word, 3> schedule{key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDAU};
  for (unsigned round = 0; round <= 20; ++round) {
    if (round % 4 == 0)
      x = {x[0] + schedule[round / 4 % 3], x[1] + schedule[(round / 4 + 1) % 3] + round / 4};
    if (round == 20) break;
    const int rotation = rotations[round % 8];
    x[0] = x[0] + x[1];
    x[1] = ((x[1] << rotation) | (x[1] >> (32 - rotation))) ^ x[0];
  }
  return x;
}

/// 64 random bits, from a position and a key.
Value bits_of(const Operands& x) {
  const auto halves = [](const Value& word) {
    return std::array{lang::cast(word, DType::u32), lang::cast(word >> 32, DType::u32)};
  };
  const auto [low, high] = threefry(halves(x[1]), halves(x[0]));
  return lang::cast(high, DType::u64) << 32 | lang::cast(low, DType::u64);
}

/// The middle of one of 2^23 or 2^32 equal parts of (0, 1), chosen by `word`.
Value open_unit(const Value& word, DType type) {
  return type == DType::f64 ? (lang::cast(word, type) + 0.5) * 0x1p-32
                            : (lang::cast(word >> 9, type) + 0.5) * 0x1p-23;
}

/// Sums `coefficient(i) * x^i` to the precision of `x`'s type.
template <class Coefficient>
Value series(const Value& x, Coefficient coefficient) {
  Value sum = lang::constant(x.type(), 0);
  for (int i = x.type() == DType::f64 ? 10 : 6; i >= 0; --i)
    sum = lang::fma(sum, x, coefficient(i));
  return sum;
}

/// Of a positive normal number.
Value portable_log(const Value& x) {
  const DType type = x.type();
  const DType word = integer_type(size_of(type), true);
  const int fraction_bits = type == DType::f64 ? 52 : 23;
  // x = 2^exponent * mantissa, with the mantissa within a factor of sqrt(2) of 1.
  const Value bits = lang::bitcast(x, word);
  const Value exponent =
      (bits - lang::bitcast(lang::constant(type, std::numbers::sqrt2 / 2), word)) >> fraction_bits;
  const Value mantissa = lang::bitcast(bits - exponent * (std::int64_t{1} << fraction_bits), type);
  const Value s = (mantissa - 1) / (mantissa + 1);
  return lang::fma(lang::cast(exponent, type), std::numbers::ln2,
                   s * series(s * s, [](int i) { return 2.0 / (2 * i + 1); }));
}

/// Box and Muller's method. The sine of half a turn has the distribution of their cosine.
Value normal_of(const Operands& x) {
  const DType type = x[2].type();
  const Value bits = bits_of(x);
  const Value near_zero = (lang::cast(lang::cast(bits >> 32, DType::u32), type) + 0.5) * 0x1p-32;
  const Value angle = (open_unit(lang::cast(bits, DType::u32), type) - 0.5) * std::numbers::pi;
  const Value sine = angle * series(angle * angle, [](int i) {
                       double coefficient = 1;
                       for (int k = 1; k <= i; ++k) coefficient /= -2.0 * k * (2 * k + 1);
                       return coefficient;
                     });
  return lang::sqrt(-2 * portable_log(near_zero)) * sine;
}

/// The third operand is the step between results: 2 to the minus the result's significant bits.
Value uniform_of(const Operands& x) {
  const DType type = x[2].type();
  const Value bits = bits_of(x);
  const Value fine = type == DType::f64
                         ? lang::cast(bits >> 11, type) * 0x1p-53
                         : lang::cast(lang::cast(bits >> 40, DType::i32), type) * 0x1p-24;
  return lang::unary(ir::Op::floor, fine / x[2]) * x[2];
}

Tensor sample(const Function& function, Key key, const Shape& shape, DType type, Device device,
              graph::Input parameter) {
  check_shape(function.name, shape);
  const Tensor counter = positions(device, shape);
  return map(device, function, type, shape,
             {input(counter), input(key.bits, DType::u64), parameter});
}

Tensor sample_real(const Function& function, Key key, const Shape& shape, DType type,
                   Device device) {
  if (!is_floating(type))
    fail("{}: {} is not a floating type; use randint for integers", function.name, type);
  static constexpr std::array steps{0x1p-11, 0x1p-8, 0x1p-24, 0x1p-53};
  const double step = steps.at(static_cast<int>(type) - static_cast<int>(DType::f16));
  return sample(function, key, shape, type, device, input(step, is_half(type) ? DType::f32 : type));
}

/// `purpose` keeps new keys apart from each other and from the bits that samples are made of.
Key derive(Key key, std::uint64_t purpose, std::uint64_t data) {
  const auto halves = [](std::uint64_t word) {
    return std::array{static_cast<std::uint32_t>(word), static_cast<std::uint32_t>(word >> 32)};
  };
  const auto [low, high] = threefry(threefry(halves(key.bits), halves(~purpose)), halves(data));
  return {std::uint64_t{high} << 32 | low};
}

}  // namespace

Key key(std::uint64_t seed) { return {seed}; }

std::vector<Key> split(Key key, int count) {
  if (count < 0) fail("split: cannot make {} keys", count);
  std::vector<Key> keys(count);
  for (int i = 0; i < count; ++i) keys[i] = derive(key, 0, i);
  return keys;
}

Key fold_in(Key key, std::uint64_t data) { return derive(key, 1, data); }

Tensor uniform(Key key, const Shape& shape, DType type, Device device) {
  static constexpr Function function{"uniform", Cost::costly, uniform_of};
  return sample_real(function, key, shape, type, device);
}

Tensor normal(Key key, const Shape& shape, DType type, Device device) {
  static constexpr Function function{"normal", Cost::costly, normal_of};
  return sample_real(function, key, shape, type, device);
}

Tensor randint(Key key, const Shape& shape, std::int64_t low, std::int64_t high, Device device) {
  static constexpr Function function{"randint", Cost::costly,
                                     [](const Operands& x) { return bits_of(x) % x[2]; }};
  if (low >= high) fail("randint: the range from {} to {} is empty", low, high);
  const std::uint64_t range = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  return sample(function, key, shape, DType::i64, device, input(range, DType::u64)) + low;
}

Tensor categorical(Key key, const Tensor& logits, int axis) {
  // The largest logit after adding Gumbel noise has the wanted distribution.
  static constexpr Function function{
      "categorical", Cost::costly, [](const Operands& x) {
        return x[2] - portable_log(-portable_log(
                          open_unit(lang::cast(bits_of(x), DType::u32), x[2].type())));
      }};
  axis = resolve_axis(function.name, axis, logits.ndim());
  const Tensor wide = widen(logits);
  return argmax(sample(function, key, wide.shape(), wide.dtype(), wide.device(), input(wide)),
                axis);
}

}  // namespace kiln::random
