#include "kiln/core/scalar.hpp"

#include <bit>
#include <cmath>

#include "core/bits.hpp"
#include "core/fail.hpp"

namespace kiln {

double Scalar::to_double() const {
  if (type_ == DType::f64) return real_;
  return type_ == DType::i64 ? static_cast<double>(static_cast<std::int64_t>(integer_))
                             : static_cast<double>(integer_);
}

std::uint64_t Scalar::bits_as(DType type) const {
  const double real = to_double();
  switch (type) {
    case DType::f32: return std::bit_cast<std::uint32_t>(static_cast<float>(real));
    case DType::f64: return std::bit_cast<std::uint64_t>(real);
    case DType::f16: return Float16(real).bits;
    case DType::bf16: return BFloat16(real).bits;
    case DType::boolean: return real != 0 ? 1 : 0;
    default: break;
  }
  const bool negative = real <= -1;
  std::uint64_t wide = integer_;
  bool fits = type_ != DType::f64 || (real >= -0x1p63 && real < 0x1p64);
  if (type_ == DType::f64 && fits) {
    wide = negative ? static_cast<std::int64_t>(real) : static_cast<std::uint64_t>(real);
  }
  const std::uint64_t bits = truncate_bits(wide, type);
  const std::int64_t stored = extend_bits(bits, type);
  fits = fits && static_cast<std::uint64_t>(stored) == wide &&
         negative == (is_signed_integer(type) && stored < 0);
  if (!fits)
    fail("{} does not fit in {}; convert the tensor to a wider type with astype", str(), type);
  return bits;
}

std::string Scalar::str() const {
  if (type_ == DType::f64) return fmt::format("{}", real_);
  return type_ == DType::i64 ? std::to_string(static_cast<std::int64_t>(integer_))
                             : std::to_string(integer_);
}

}  // namespace kiln
