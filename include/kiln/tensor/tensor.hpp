#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/core/dtype.hpp"
#include "kiln/core/scalar.hpp"
#include "kiln/core/shape.hpp"
#include "kiln/graph/view.hpp"
#include "kiln/runtime/device.hpp"

namespace kiln {

/// An immutable array on a device. Operations only record what to do; reading a value or calling
/// `eval` runs it. Copies are cheap, and nothing done to one changes another.
class Tensor {
 public:
  /// Holds no value: assign one before any other use.
  Tensor() = default;
  explicit Tensor(graph::View&& view) : view_(std::move(view)) {}

  bool has_value() const { return view_.node.get() != nullptr; }
  const Shape& shape() const { return view().shape; }
  int ndim() const { return shape().rank(); }
  /// The number of elements.
  std::int64_t size() const { return shape().count(); }
  DType dtype() const;
  Device device() const;

  /// The same values on `device`.
  Tensor to(Device device) const;

  /// The elements in row-major order, converted to `T` as by `astype`. Waits for them.
  template <Element T>
  std::vector<T> to_vector() const {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;
    std::vector<Stored> values(static_cast<std::size_t>(size()));
    read(dtype_of<T>, values.data());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// The only element, converted to `T`. Waits for it.
  template <Element T>
  T item() const {
    require_one_element();
    T value{};
    read(dtype_of<T>, &value);
    return value;
  }

  const graph::View& view() const {
    if (!has_value()) throw_no_value();
    return view_;
  }

 private:
  friend class Tape;

  void read(DType type, void* destination) const;
  void require_one_element() const;
  [[noreturn]] static void throw_no_value();

  graph::View view_;
  std::uint64_t tape_id_ = 0;  ///< Not zero while a derivative is being taken through this value.
};

/// Prints the values in nested brackets, with the middle of large tensors left out.
std::ostream& operator<<(std::ostream& out, const Tensor& x);

/// A parameter that takes a tensor or a C++ number. It refers to the tensor: do not store one.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar scalar) : scalar_(scalar) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T value) : scalar_(value) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  const Scalar& scalar() const { return scalar_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_ = 0;
};

}  // namespace kiln
