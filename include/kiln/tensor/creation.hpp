#pragma once

#include <cstddef>
#include <initializer_list>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

#include "kiln/tensor/tensor.hpp"

namespace kiln {

namespace constants {
inline constexpr double pi = std::numbers::pi;
inline constexpr double e = std::numbers::e;
inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
}  // namespace constants

namespace detail {
Tensor upload(const void* values, std::size_t count, DType type, const Shape& shape, Device device);
}

/// Copies row-major `values` to the device now. The dtype is that of `T`.
template <class T, std::size_t Extent>
  requires Element<std::remove_const_t<T>>
Tensor asarray(std::span<T, Extent> values, const Shape& shape, Device device = default_device()) {
  return detail::upload(values.data(), values.size(), dtype_of<std::remove_const_t<T>>, shape,
                        device);
}

template <Element T>
Tensor asarray(const std::vector<T>& values, const Shape& shape, Device device = default_device()) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<unsigned char> bytes(values.begin(), values.end());
    return detail::upload(bytes.data(), bytes.size(), DType::boolean, shape, device);
  } else {
    return asarray(std::span(values), shape, device);
  }
}

/// One-dimensional.
template <Element T>
Tensor asarray(const std::vector<T>& values) {
  return asarray(values, {values.size()});
}

template <Element T>
Tensor asarray(std::initializer_list<T> values) {
  return asarray(std::span(values.begin(), values.size()), {values.size()});
}

Tensor full(const Shape& shape, Scalar value, DType type = DType::f32,
            Device device = default_device());
Tensor zeros(const Shape& shape, DType type = DType::f32, Device device = default_device());
Tensor ones(const Shape& shape, DType type = DType::f32, Device device = default_device());
Tensor full_like(const Tensor& x, Scalar value);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);

/// `start`, `start + step`, ... before `stop`: i64, or f32 if any argument is floating.
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, Device device = default_device());
Tensor arange(Scalar stop, Device device = default_device());
Tensor eye(std::int64_t size, DType type = DType::f32, Device device = default_device());

}  // namespace kiln
