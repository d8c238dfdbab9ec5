#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/array.hpp"

namespace kiln::test::host {
namespace {

/// The first NaN if there is one, else the first element that no other one beats.
template <class Beats>
Lane::iterator extreme(Lane lane, Beats beats) {
  const auto nan = std::ranges::find_if(lane, [](double x) { return std::isnan(x); });
  return nan != lane.end() ? nan : std::ranges::min_element(lane, beats);
}

Shape batch_of(const Shape& shape) {
  return std::vector<std::int64_t>(shape.begin(), shape.end() - 2);
}

Shape batched(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

Array exp(const Array& x) {
  return map(x, [](double value) { return std::exp(value); });
}

}  // namespace

Array map(const Array& x, const std::function<double(double)>& function) {
  Array result = x;
  for (double& value : result.values) value = function(value);
  return result;
}

Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& function) {
  return tabulate(broadcast_shapes(a.shape, b.shape),
                  [&](const Index& index) { return function(a.at(index), b.at(index)); });
}

Array operator+(const Array& a, const Array& b) { return zip(a, b, std::plus<>()); }
Array operator-(const Array& a, const Array& b) { return zip(a, b, std::minus<>()); }
Array operator*(const Array& a, const Array& b) { return zip(a, b, std::multiplies<>()); }
Array operator/(const Array& a, const Array& b) { return zip(a, b, std::divides<>()); }

Array maximum(const Array& a, const Array& b) {
  return zip(a, b, [](double x, double y) { return std::max(x, y); });
}

Array abs(const Array& x) {
  return map(x, [](double value) { return std::abs(value); });
}

Array sqrt(const Array& x) {
  return map(x, [](double value) { return std::sqrt(value); });
}

Array tanh(const Array& x) {
  return map(x, [](double value) { return std::tanh(value); });
}

double sum_of(Lane lane) {
  return static_cast<double>(std::accumulate(lane.begin(), lane.end(), 0.0L));
}

double mean_of(Lane lane) { return sum_of(lane) / static_cast<double>(lane.size()); }

double variance_of(Lane lane) {
  const double mean = mean_of(lane);
  std::vector<double> squares(lane.begin(), lane.end());
  for (double& value : squares) value = (value - mean) * (value - mean);
  return mean_of(squares);
}

double product_of(Lane lane) {
  return std::accumulate(lane.begin(), lane.end(), 1.0, std::multiplies<>());
}

double max_of(Lane lane) { return *extreme(lane, std::greater<>()); }
double min_of(Lane lane) { return *extreme(lane, std::less<>()); }

double argmax_of(Lane lane) {
  return static_cast<double>(extreme(lane, std::greater<>()) - lane.begin());
}

double argmin_of(Lane lane) {
  return static_cast<double>(extreme(lane, std::less<>()) - lane.begin());
}

Array reduce(const Array& x, double (*combine)(Lane), const AxisList& axes, bool keepdims) {
  Shape shape;
  AxisList order;
  std::size_t length = 1;
  for (int axis = 0; axis < x.shape.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      order.push_back(axis);
      shape.push_back(x.shape[axis]);
    } else {
      length *= x.shape[axis];
      if (keepdims) shape.push_back(1);
    }
  }
  order.insert(order.end(), axes.begin(), axes.end());
  const Array lanes = permute_dims(x, order);
  std::size_t lane = 0;
  return tabulate(shape, [&](const Index&) {
    return combine(Lane(lanes.values).subspan(length * lane++, length));
  });
}

Array matmul(const Array& a, const Array& b) {
  const std::int64_t m = a.shape[-2], k = a.shape[-1], n = b.shape[-1];
  const Shape batch = broadcast_shapes(batch_of(a.shape), batch_of(b.shape));
  const Array left = broadcast_to(a, batched(batch, m, k));
  const Array right = broadcast_to(b, batched(batch, k, n));
  Array product = broadcast_to(0, batched(batch, m, n));
  for (std::int64_t row = 0; row < batch.count() * m; ++row) {
    double* sums = product.values.data() + row * n;
    for (std::int64_t inner = 0; inner < k; ++inner) {
      const double factor = left.values[row * k + inner];
      const double* terms = right.values.data() + (row / m * k + inner) * n;
      for (std::int64_t column = 0; column < n; ++column) sums[column] += factor * terms[column];
    }
  }
  return product;
}

Array log_softmax(const Array& x, const AxisList& axes) {
  const Array shifted = x - reduce(x, max_of, axes, true);
  const Array total = reduce(exp(shifted), sum_of, axes, true);
  return shifted - map(total, [](double value) { return std::log(value); });
}

Array softmax(const Array& x, const AxisList& axes) { return exp(log_softmax(x, axes)); }

Array layer_norm(const Array& x, const AxisList& axes, double epsilon) {
  return (x - reduce(x, mean_of, axes, true)) / sqrt(reduce(x, variance_of, axes, true) + epsilon);
}

}  // namespace kiln::test::host
