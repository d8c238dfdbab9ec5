#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace kiln {

enum class DType : std::uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64
};

/// IEEE binary16 on the host. Conversions round to nearest even.
struct Float16 {
  std::uint16_t bits = 0;
  Float16() = default;
  explicit Float16(double value);
  explicit operator float() const;
};

/// bfloat16 on the host. Conversions round to nearest even.
struct BFloat16 {
  std::uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(double value);
  explicit operator float() const;
};

constexpr bool is_floating(DType type) { return type >= DType::f16; }
constexpr bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }
constexpr bool is_signed_integer(DType type) { return type >= DType::i8 && type <= DType::i64; }
constexpr bool is_unsigned_integer(DType type) { return type >= DType::u8 && type <= DType::u64; }
constexpr bool is_integer(DType type) { return type >= DType::i8 && type <= DType::u64; }

/// Bytes per element.
constexpr int size_of(DType type) {
  switch (type) {
    case DType::boolean:
    case DType::i8:
    case DType::u8: return 1;
    case DType::i16:
    case DType::u16:
    case DType::f16:
    case DType::bf16: return 2;
    case DType::i32:
    case DType::u32:
    case DType::f32: return 4;
    default: return 8;
  }
}

constexpr DType integer_type(int bytes, bool is_signed) {
  const int log2_bytes = bytes == 8 ? 3 : bytes / 2;
  return static_cast<DType>(static_cast<int>(is_signed ? DType::i8 : DType::u8) + log2_bytes);
}

std::string_view name_of(DType type);
std::ostream& operator<<(std::ostream& out, DType type);

/// The type of an operation on `a` and `b`: the array API's rules, and PyTorch's across kinds.
DType result_type(DType a, DType b);

/// A C++ type that a tensor can hold.
template <class T>
concept Element = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16> ||
                  (std::is_arithmetic_v<T> && sizeof(T) <= 8);

template <Element T>
inline constexpr DType dtype_of =
    std::is_same_v<T, bool>       ? DType::boolean
    : std::is_same_v<T, Float16>  ? DType::f16
    : std::is_same_v<T, BFloat16> ? DType::bf16
    : std::is_same_v<T, float>    ? DType::f32
    : std::is_same_v<T, double>   ? DType::f64
                                  : integer_type(sizeof(T), std::is_signed_v<T>);

}  // namespace kiln
