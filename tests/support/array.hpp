#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "kiln/core/shape.hpp"

// The reference that results are compared with: eager, in double, and by the textbook definitions.
// Axes are never negative here.
namespace kiln::test::host {

/// One position per axis.
using Index = Shape;
using AxisList = std::vector<int>;
/// The elements that a reduction combines into one, in row-major order.
using Lane = std::span<const double>;

struct Array {
  Shape shape;
  std::vector<double> values;  ///< Row-major.

  Array(double scalar = 0) : values{scalar} {}
  Array(const Shape& sizes, std::vector<double> elements)
      : shape(sizes), values(std::move(elements)) {}

  /// Broadcasts: `index` may have more axes, and any position along an axis of size 1.
  double at(const Index& index) const;
};

Array tabulate(const Shape& shape, const std::function<double(const Index&)>& element);
/// 0, 1, 2, ... so that a misplaced element shows where it came from.
Array iota(const Shape& shape);

bool can_broadcast(const Shape& a, const Shape& b);
Shape broadcast_shapes(const Shape& a, const Shape& b);

Array reshape(const Array& x, const Shape& shape);
Array broadcast_to(const Array& x, const Shape& shape);
Array permute_dims(const Array& x, const AxisList& order);
Array matrix_transpose(const Array& x);
Array flip(const Array& x, int axis);
/// The bounds lie within the axis.
Array slice(const Array& x, int axis, std::int64_t start, std::int64_t stop, std::int64_t step = 1);
Array concat(const Array& a, const Array& b, int axis);
Array take(const Array& x, const Array& indices, int axis);
Array take_along_axis(const Array& x, const Array& indices, int axis);

Array map(const Array& x, const std::function<double(double)>& function);
Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& function);
Array operator+(const Array& a, const Array& b);
Array operator-(const Array& a, const Array& b);
Array operator*(const Array& a, const Array& b);
Array operator/(const Array& a, const Array& b);
Array maximum(const Array& a, const Array& b);
Array abs(const Array& x);
Array sqrt(const Array& x);
Array tanh(const Array& x);

double sum_of(Lane lane);
double mean_of(Lane lane);
double variance_of(Lane lane);
double product_of(Lane lane);
double max_of(Lane lane);
double min_of(Lane lane);
double argmax_of(Lane lane);
double argmin_of(Lane lane);
/// `axes` ascend.
Array reduce(const Array& x, double (*combine)(Lane), const AxisList& axes, bool keepdims = false);

/// Both operands have at least two axes.
Array matmul(const Array& a, const Array& b);
Array log_softmax(const Array& x, const AxisList& axes);
Array softmax(const Array& x, const AxisList& axes);
Array layer_norm(const Array& x, const AxisList& axes, double epsilon = 1e-5);

}  // namespace kiln::test::host
