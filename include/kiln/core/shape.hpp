#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>
#include <vector>

namespace kiln {

inline constexpr int max_rank = 8;

/// Any integer type but `bool`.
template <class T>
concept Integer = std::integral<T> && !std::is_same_v<T, bool>;

/// Up to `max_rank` sizes, written as `{2, 3}` with any integer types. `{}` is a scalar's shape.
class Shape {
 public:
  Shape() = default;
  template <Integer... T>
    requires(sizeof...(T) >= 1 && sizeof...(T) <= max_rank)
  Shape(T... sizes) : sizes_{static_cast<std::int64_t>(sizes)...}, rank_(sizeof...(T)) {}
  template <Integer T>
  Shape(const std::vector<T>& sizes) {
    for (const T size : sizes) push_back(static_cast<std::int64_t>(size));
  }

  int rank() const { return rank_; }
  /// The product of the sizes.
  std::int64_t count() const {
    std::int64_t product = 1;
    for (const std::int64_t size : *this) product *= size;
    return product;
  }

  /// A negative axis counts from the end.
  std::int64_t operator[](int axis) const { return sizes_[position(axis)]; }
  std::int64_t& operator[](int axis) { return sizes_[position(axis)]; }
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }

  void push_back(std::int64_t size) {
    if (rank_ == max_rank) throw_too_many_axes();
    sizes_[rank_++] = size;
  }

  /// As in `[2, 3]`.
  std::string str() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    for (int axis = 0; axis < a.rank_; ++axis) {
      if (a.sizes_[axis] != b.sizes_[axis]) return false;
    }
    return true;
  }

 private:
  int position(int axis) const {
    if (axis < -rank_ || axis >= rank_) throw_no_such_axis(axis);
    return axis < 0 ? axis + rank_ : axis;
  }
  [[noreturn]] void throw_no_such_axis(int axis) const;
  [[noreturn]] static void throw_too_many_axes();

  std::array<std::int64_t, max_rank> sizes_{};
  int rank_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);

/// One axis or a brace list of them; negative axes count from the end. Never made from a float or
/// a bool, so that `max(x, 0.0f)` does not compile.
class Axes {
 public:
  Axes() = default;
  template <Integer... T>
    requires(sizeof...(T) >= 1)
  Axes(T... axes) : list_(axes...) {}
  template <Integer T>
  Axes(const std::vector<T>& axes) : list_(axes) {}

  /// Every axis of whichever tensor it is used with.
  static Axes all() {
    Axes axes;
    axes.all_ = true;
    return axes;
  }

  /// The axes, in order and counted from the front. Throws if one repeats or is out of range.
  Shape resolve(const char* operation, int rank) const;

 private:
  Shape list_;
  bool all_ = false;
};

}  // namespace kiln
