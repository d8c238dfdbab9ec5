#include "kiln/tensor/indexing.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/views.hpp"
#include "tensor/elementwise_op.hpp"
#include "tensor/gather.hpp"
#include "tensor/primitives.hpp"

namespace kiln {
namespace {

/// Counts a negative index from the end, unless it is out of range, so that the error shows it as
/// given.
lang::Value wrap_index(const Operands& x) {
  const lang::Value index = lang::cast(x[0], DType::i64);
  return lang::select((x[0] < 0) & (index >= -x[1]), index + x[1], index);
}

Tensor usable_indices(const Function& operation, const Tensor& x, const Tensor& indices, int axis) {
  check_integer(operation.name, "indices", indices);
  check_same_device(operation.name, x, indices);
  const std::int64_t bound = x.shape()[axis];
  return check_indices(operation,
                       map(x.device(), operation, DType::i64, indices.shape(),
                           {input(indices), input(bound, DType::i64)}),
                       bound);
}

Tensor join(std::span<const Tensor> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  // By halves, so that each element is copied only a logarithmic number of times.
  const Tensor left = join(parts.first(parts.size() / 2), axis);
  const Tensor right = join(parts.subspan(parts.size() / 2), axis);
  const std::int64_t split = left.shape()[axis];
  const std::int64_t length = split + right.shape()[axis];
  const Spread first = spread_along(left, axis, length, 0, 1);
  return where(first.is_covered, first.values, spread_along(right, axis, length, split, 1).values);
}

}  // namespace

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  static constexpr Function operation{"take", Cost::cheap, wrap_index};
  axis = resolve_axis(operation.name, axis, x.ndim());
  Shape line;
  Shape result;
  for (int each = 0; each < x.ndim(); ++each) {
    line.push_back(each == axis ? indices.size() : 1);
    for (const std::int64_t size : each == axis ? indices.shape() : Shape(x.shape()[each]))
      result.push_back(size);
  }
  return reshape(gather(x, reshape(usable_indices(operation, x, indices, axis), line), axis),
                 result);
}

Tensor take(const Tensor& x, const Tensor& indices) {
  if (x.ndim() != 1) fail("take: the shape {} is not one-dimensional; name an axis", x.shape());
  return take(x, indices, 0);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  static constexpr Function operation{"take_along_axis", Cost::cheap, wrap_index};
  if (indices.ndim() != x.ndim())
    fail("take_along_axis: the ranks of {} and of the indices, {}, differ", x.shape(),
         indices.shape());
  axis = resolve_axis(operation.name, axis, x.ndim());
  return gather(x, usable_indices(operation, x, indices, axis), axis);
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("concat: no tensors were given");
  const Shape& first = parts[0].shape();
  axis = resolve_axis("concat", axis, first.rank());
  for (const Tensor& part : parts) {
    check_same_device("concat", parts[0], part);
    if (part.ndim() != first.rank() || with_size(part.shape(), axis, first[axis]) != first) {
      fail("concat: shapes {} and {} differ other than on axis {}", first, part.shape(), axis);
    }
  }
  return join(parts, axis);
}

Tensor stack(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("stack: no tensors were given");
  axis = resolve_axis("stack", axis, parts[0].ndim() + 1);
  std::vector<Tensor> expanded;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape())
      fail("stack: shapes {} and {} differ", parts[0].shape(), part.shape());
    expanded.push_back(expand_dims(part, axis));
  }
  return concat(expanded, axis);
}

}  // namespace kiln
