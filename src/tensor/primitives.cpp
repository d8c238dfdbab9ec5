#include "tensor/primitives.hpp"

#include <algorithm>

#include "kiln/tensor/elementwise.hpp"

namespace kiln {

void check_shape(const char* operation, const Shape& shape) {
  std::int64_t bytes = sizeof(double);
  for (const std::int64_t size : shape) {
    if (size < 0) fail("{}: the shape {} has a negative size", operation, shape);
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes))
      fail("{}: the shape {} has too many elements", operation, shape);
  }
}

Shape broadcast_shapes(const char* operation, const Shape& a, const Shape& b) {
  if (a == b) return a;
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      fail(
          "{}: shapes {} and {} do not broadcast; from the last axis back, sizes must be equal or "
          "1",
          operation, a, b);
    }
    result[axis] = a[axis] == 1 ? b[axis] : a[axis];
  }
  check_shape(operation, result);
  return result;
}

void check_same_device(const char* operation, const Tensor& a, const Tensor& b) {
  if (a.device() != b.device())
    fail("{}: the operands are on {} and {}; move one with to()", operation, a.device().id(),
         b.device().id());
}

void check_integer(const char* operation, const char* what, const Tensor& indices) {
  if (!is_integer(indices.dtype()))
    fail("{}: the {} are {}; convert them to an integer type with astype", operation, what,
         indices.dtype());
}

int resolve_axis(const char* operation, int axis, int rank) {
  return static_cast<int>(Axes(axis).resolve(operation, rank)[0]);
}

graph::Strides row_major_strides(const Shape& shape) {
  graph::Strides strides{};
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape.begin()[axis];
  }
  return strides;
}

bool is_row_major(const graph::View& view) {
  const graph::Strides expected = row_major_strides(view.shape);
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != expected[axis]) return false;
  }
  return true;
}

bool is_whole(const graph::View& view) {
  return view.shape.count() == graph::count_of(*view.node.get()) && is_row_major(view);
}

Shape with_size(Shape shape, int axis, std::int64_t size) {
  shape[axis] = size;
  return shape;
}

Tensor make_tensor(Device device, const graph::Operation& operation, const Shape& domain,
                   const Shape& shape, std::span<const graph::Input> inputs) {
  const std::int64_t count = shape.count();
  graph::View view{{}, shape, row_major_strides(shape)};
  view.node = count == 0 ? graph::upload(device, operation.type, 0, nullptr)
                         : graph::record(device, operation, domain, count, inputs);
  return Tensor(std::move(view));
}

Tensor map(Device device, const kernels::Function& function, DType type, const Shape& shape,
           std::initializer_list<graph::Input> inputs) {
  return make_tensor(device, {.kind = graph::Kind::apply, .type = type, .function = &function},
                     shape, shape, inputs);
}

Tensor row_major_as(const Tensor& x, DType type) {
  if (type == x.dtype() && is_row_major(x.view())) return x;
  return map(x.device(), identity_function, type, x.shape(), {input(x)});
}

Tensor positions(Device device, const Shape& shape) {
  return make_tensor(device, {graph::Kind::position, DType::i64}, shape, shape, {});
}

Tensor widen(const Tensor& x) {
  return astype(x, x.dtype() == DType::f64 ? DType::f64 : DType::f32);
}

}  // namespace kiln
