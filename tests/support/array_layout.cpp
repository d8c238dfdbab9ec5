#include <algorithm>
#include <numeric>

#include "support/array.hpp"

namespace kiln::test::host {
namespace {

/// The size of the axis `-from_end`, which is 1 where `shape` has too few axes.
std::int64_t trailing_size(const Shape& shape, int from_end) {
  return from_end <= shape.rank() ? shape[-from_end] : 1;
}

std::int64_t wrapped(double position, std::int64_t size) {
  return static_cast<std::int64_t>(position) + (position < 0 ? size : 0);
}

/// `outer` with its `count` entries from `axis` replaced by `inner`.
Shape spliced(const Shape& outer, int axis, int count, const Shape& inner) {
  Shape result;
  for (int i = 0; i < axis; ++i) result.push_back(outer[i]);
  for (const std::int64_t entry : inner) result.push_back(entry);
  for (int i = axis + count; i < outer.rank(); ++i) result.push_back(outer[i]);
  return result;
}

Shape with(const Shape& shape, int axis, std::int64_t entry) {
  return spliced(shape, axis, 1, {entry});
}

}  // namespace

double Array::at(const Index& index) const {
  std::int64_t position = 0;
  for (int axis = -shape.rank(); axis < 0; ++axis) {
    position = position * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
  }
  return values.at(position);
}

Array tabulate(const Shape& shape, const std::function<double(const Index&)>& element) {
  std::vector<double> values(shape.count());
  Index index(std::vector<int>(shape.rank(), 0));
  for (double& value : values) {
    value = element(index);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
    }
  }
  return {shape, std::move(values)};
}

Array iota(const Shape& shape) {
  std::vector<double> values(shape.count());
  std::iota(values.begin(), values.end(), 0.0);
  return {shape, std::move(values)};
}

bool can_broadcast(const Shape& a, const Shape& b) {
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) return false;
  }
  return true;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape;
  for (int from_end = std::max(a.rank(), b.rank()); from_end > 0; --from_end) {
    const std::int64_t size = trailing_size(a, from_end);
    shape.push_back(size == 1 ? trailing_size(b, from_end) : size);
  }
  return shape;
}

Array reshape(const Array& x, const Shape& shape) { return {shape, x.values}; }

Array broadcast_to(const Array& x, const Shape& shape) {
  return tabulate(shape, [&](const Index& index) { return x.at(index); });
}

Array permute_dims(const Array& x, const AxisList& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(x.shape[axis]);
  return tabulate(shape, [&](const Index& index) {
    Index source = index;
    for (int axis = 0; axis < index.rank(); ++axis) source[order[axis]] = index[axis];
    return x.at(source);
  });
}

Array matrix_transpose(const Array& x) {
  AxisList order(x.shape.rank());
  std::iota(order.begin(), order.end(), 0);
  std::iter_swap(order.end() - 1, order.end() - 2);
  return permute_dims(x, order);
}

Array flip(const Array& x, int axis) {
  return tabulate(x.shape, [&](const Index& index) {
    return x.at(with(index, axis, x.shape[axis] - 1 - index[axis]));
  });
}

Array slice(const Array& x, int axis, std::int64_t start, std::int64_t stop, std::int64_t step) {
  return tabulate(with(x.shape, axis, (stop - start + step - 1) / step), [&](const Index& index) {
    return x.at(with(index, axis, start + step * index[axis]));
  });
}

Array concat(const Array& a, const Array& b, int axis) {
  const std::int64_t seam = a.shape[axis];
  return tabulate(with(a.shape, axis, seam + b.shape[axis]), [&](const Index& index) {
    return index[axis] < seam ? a.at(index) : b.at(with(index, axis, index[axis] - seam));
  });
}

Array take(const Array& x, const Array& indices, int axis) {
  const int rank = indices.shape.rank();
  return tabulate(spliced(x.shape, axis, 1, indices.shape), [&](const Index& index) {
    Index inner;
    for (int i = 0; i < rank; ++i) inner.push_back(index[axis + i]);
    return x.at(spliced(index, axis, rank, {wrapped(indices.at(inner), x.shape[axis])}));
  });
}

Array take_along_axis(const Array& x, const Array& indices, int axis) {
  return tabulate(broadcast_shapes(with(x.shape, axis, 1), indices.shape), [&](const Index& index) {
    return x.at(with(index, axis, wrapped(indices.at(index), x.shape[axis])));
  });
}

}  // namespace kiln::test::host
