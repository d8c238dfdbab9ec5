#pragma once

#include <cstdint>

#include "kiln/core/dtype.hpp"

namespace kiln {

/// The low bits of `value` that `type` stores.
constexpr std::uint64_t truncate_bits(std::uint64_t value, DType type) {
  return value & (~std::uint64_t{0} >> (64 - 8 * size_of(type)));
}

/// The integer that `bits` stands for in `type`.
constexpr std::int64_t extend_bits(std::uint64_t bits, DType type) {
  const int unused = is_signed_integer(type) ? 64 - 8 * size_of(type) : 0;
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

/// The unsigned integer type as wide as `type`.
constexpr DType bits_type(DType type) { return integer_type(size_of(type), false); }

template <class T>
constexpr T ceil_div(const T& a, const std::type_identity_t<T>& b) {
  return (a + (b - 1)) / b;
}

template <class T>
constexpr T round_up(const T& a, const std::type_identity_t<T>& multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace kiln
