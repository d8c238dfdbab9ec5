#include "kiln/tensor/views.hpp"

#include <algorithm>
#include <optional>

#include "core/bits.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "tensor/gather.hpp"
#include "tensor/primitives.hpp"
#include "tensor/tape.hpp"

namespace kiln {
namespace {

Shape infer_size(const Shape& from, Shape shape) {
  const auto* unknown = std::ranges::find(shape, -1);
  const int axis = static_cast<int>(unknown - shape.begin());
  const Shape known = unknown == shape.end() ? shape : with_size(shape, axis, 1);
  check_shape("reshape", known);
  const bool can_infer = unknown == shape.end() || known.count() > 0;
  Shape inferred = unknown != shape.end() && can_infer
                       ? with_size(shape, axis, from.count() / known.count())
                       : shape;
  if (!can_infer || inferred.count() != from.count())
    fail("reshape: the {} elements of {} do not make {}", from.count(), from, shape);
  return inferred;
}

/// Strides that walk `view`'s elements in row-major order of `shape`, if there are any.
std::optional<graph::Strides> reshaped_strides(const graph::View& view, const Shape& shape) {
  if (shape.count() == 0) return row_major_strides(shape);
  graph::Strides strides{};
  int old_axis = view.shape.rank();
  // The run of evenly spaced elements that is being handed out: what is left of it, and its stride.
  std::int64_t left = 1;
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    while (left % shape[axis] != 0) {
      if (view.shape[--old_axis] == 1) continue;
      if (left == 1) stride = view.strides[old_axis];
      if (view.strides[old_axis] != stride * left) return std::nullopt;
      left *= view.shape[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape inferred = infer_size(x.shape(), shape);
  if (inferred == x.shape()) return x;
  const std::optional<graph::Strides> strides = reshaped_strides(x.view(), inferred);
  if (!strides) return reshape(contiguous(x), inferred);
  return Tape::track(
      Tensor({x.view().node, inferred, *strides, x.view().offset}),
      [](const Step& step, const Tensor& gradient, int) {
        return reshape(gradient, step.inputs[0].shape());
      },
      x);
}

Tensor permute_dims(const Tensor& x, const Axes& axes) {
  const Shape order = axes.resolve("permute_dims", x.ndim());
  if (order.rank() != x.ndim())
    fail("permute_dims: {} does not name every axis of {}", order, x.shape());
  graph::View view = x.view();
  for (int axis = 0; axis < order.rank(); ++axis) {
    view.shape[axis] = x.shape()[static_cast<int>(order[axis])];
    view.strides[axis] = x.view().strides[order[axis]];
  }
  return Tape::track(
      Tensor(std::move(view)),
      [order](const Step&, const Tensor& gradient, int) {
        std::vector<int> inverse(order.rank());
        for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
        return permute_dims(gradient, inverse);
      },
      x);
}

Tensor matrix_transpose(const Tensor& x) {
  const int last = x.ndim() - 1;
  if (last < 1) fail("matrix_transpose: the shape {} has fewer than two axes", x.shape());
  graph::View view = x.view();
  std::swap(view.shape[last], view.shape[last - 1]);
  std::swap(view.strides[last], view.strides[last - 1]);
  return Tape::track(
      Tensor(std::move(view)),
      [](const Step&, const Tensor& gradient, int) { return matrix_transpose(gradient); }, x);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  check_shape("broadcast_to", shape);
  if (broadcast_shapes("broadcast_to", x.shape(), shape) != shape)
    fail("broadcast_to: {} does not broadcast to {}", x.shape(), shape);
  graph::Strides strides{};
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (x.shape()[axis] != 1) strides[axis + shape.rank() - x.ndim()] = x.view().strides[axis];
  }
  return Tape::track(Tensor({x.view().node, shape, strides, x.view().offset}), pass_gradient, x);
}

Tensor expand_dims(const Tensor& x, int axis) {
  const int position = resolve_axis("expand_dims", axis, x.ndim() + 1);
  Shape shape = x.shape();
  shape.push_back(1);
  for (int moved = x.ndim(); moved > position; --moved) std::swap(shape[moved], shape[moved - 1]);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const Shape dropped = axes.resolve("squeeze", x.ndim());
  Shape shape;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (std::ranges::find(dropped, axis) == dropped.end()) {
      shape.push_back(x.shape()[axis]);
    } else if (x.shape()[axis] != 1) {
      fail("squeeze: axis {} of {} does not have size 1", axis, x.shape());
    }
  }
  return reshape(x, shape);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  graph::View view = x.view();
  for (const std::int64_t axis : axes.resolve("flip", x.ndim())) {
    view.offset += view.strides[axis] * (view.shape[static_cast<int>(axis)] - 1);
    view.strides[axis] = -view.strides[axis];
  }
  return Tape::track(
      Tensor(std::move(view)),
      [axes](const Step&, const Tensor& gradient, int) { return flip(gradient, axes); }, x);
}

Tensor slice(const Tensor& x, int axis, std::int64_t start, std::int64_t stop, std::int64_t step) {
  axis = resolve_axis("slice", axis, x.ndim());
  if (step < 1) fail("slice: the step is {}; it must be positive, and flip reverses an axis", step);
  const std::int64_t length = x.shape()[axis];
  const auto clip_bound = [&](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + length : bound, 0, length);
  };
  start = clip_bound(start);
  step = std::min(step, length + 1);
  graph::View view = x.view();
  view.shape[axis] = ceil_div(std::max<std::int64_t>(clip_bound(stop) - start, 0), step);
  view.offset += start * view.strides[axis];
  view.strides[axis] *= step;
  return Tape::track(
      Tensor(std::move(view)),
      [=](const Step&, const Tensor& gradient, int) {
        const Spread spread = spread_along(gradient, axis, length, start, step);
        return where(spread.is_covered, spread.values, 0);
      },
      x);
}

Tensor contiguous(const Tensor& x) {
  if (is_whole(x.view())) return x;
  return Tape::track(map(x.device(), identity_function, x.dtype(), x.shape(), {input(x)}),
                     pass_gradient, x);
}

}  // namespace kiln
