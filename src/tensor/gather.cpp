#include "tensor/gather.hpp"

#include "kiln/tensor/autodiff.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/views.hpp"
#include "tensor/primitives.hpp"
#include "tensor/tape.hpp"

namespace kiln {
namespace {

/// Sums `updates` into an axis of `length`, each at its index. The opposite of `gather`.
Tensor scatter_add(const Tensor& updates, const Tensor& indices, int axis, std::int64_t length) {
  const Shape shape = with_size(updates.shape(), axis, length);
  if (updates.size() == 0) return zeros(shape, updates.dtype(), updates.device());
  const Tensor wide = widen(updates);
  const graph::Operation operation{.kind = graph::Kind::scatter,
                                   .type = wide.dtype(),
                                   .axes = static_cast<std::uint8_t>(1U << axis),
                                   .extent = length,
                                   .stride = row_major_strides(shape)[axis]};
  const auto rule = [axis](const Step& step, const Tensor& gradient, int) {
    return gather(gradient, step.inputs[1], axis);
  };
  const Tensor sums = make_tensor(wide.device(), operation, wide.shape(), shape,
                                  std::array{input(wide), input(indices)});
  return astype(Tape::track(sums, rule, wide, indices), updates.dtype());
}

}  // namespace

Tensor check_indices(const kernels::Function& operation, const Tensor& indices,
                     std::int64_t bound) {
  if (bound == 0 && indices.size() > 0)
    fail<IndexError>("{}: every index is out of range for an axis of size 0", operation.name);
  const Tensor wide = astype(indices, DType::i64);
  return make_tensor(
      wide.device(),
      {.kind = graph::Kind::check, .type = DType::i64, .function = &operation, .extent = bound},
      wide.shape(), wide.shape(), std::array{input(wide)});
}

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  graph::View first = x.view();
  first.shape[axis] = 1;
  const Shape shape = broadcast_shapes("take_along_axis", first.shape, indices.shape());
  const graph::Operation operation{
      .kind = graph::Kind::gather, .type = x.dtype(), .stride = first.strides[axis]};
  const auto rule = [axis](const Step& step, const Tensor& gradient, int) {
    return scatter_add(gradient, step.inputs[1], axis, step.inputs[0].shape()[axis]);
  };
  return Tape::track(make_tensor(x.device(), operation, shape, shape,
                                 std::array{graph::Input{&first}, input(indices)}),
                     rule, x, indices);
}

Spread spread_along(const Tensor& x, int axis, std::int64_t length, std::int64_t start,
                    std::int64_t step) {
  const Device device = x.device();
  const std::int64_t count = x.shape()[axis];
  if (count == 0)
    return {zeros(with_size(x.shape(), axis, length), x.dtype(), device),
            zeros({}, DType::boolean, device)};
  Shape line;
  for (int each = 0; each < x.ndim(); ++each) line.push_back(each == axis ? length : 1);
  const Tensor offset = positions(device, line) - start;
  const Tensor source = clip(step == 1 ? offset : floor_divide(offset, step), 0, count - 1);
  Tensor is_covered = source * step == offset;
  // Its own rule, as a slice is far cheaper than a scatter. Uncovered places get no gradient.
  const auto rule = [=](const Step&, const Tensor& gradient, int) {
    return slice(gradient, axis, start, start + (count - 1) * step + 1, step);
  };
  return {Tape::track(gather(stop_gradient(x), source, axis), rule, x), std::move(is_covered)};
}

}  // namespace kiln
