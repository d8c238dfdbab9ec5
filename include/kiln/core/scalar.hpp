#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "kiln/core/dtype.hpp"

namespace kiln {

/// A C++ number of any type, kept exactly until the dtype that it must take is known.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      real_ = static_cast<double>(value);
    } else {
      integer_ = static_cast<std::uint64_t>(+value);
      type_ = std::is_same_v<T, bool> ? DType::boolean : integer_type(8, std::is_signed_v<T>);
    }
  }

  /// `boolean`, `i64`, `u64` or `f64`.
  DType type() const { return type_; }
  double to_double() const;
  /// The value as `type` stores it, zero-extended. Throws if an integer type cannot hold it.
  std::uint64_t bits_as(DType type) const;
  std::string str() const;

 private:
  DType type_ = DType::f64;
  double real_ = 0;
  std::uint64_t integer_ = 0;
};

}  // namespace kiln
