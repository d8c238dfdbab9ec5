#include "kiln/tensor/matmul.hpp"

#include <atomic>
#include "kiln/tensor/autodiff.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/reductions.hpp"
#include "kiln/tensor/views.hpp"
#include "tensor/primitives.hpp"
#include "tensor/tape.hpp"

namespace kiln {
namespace {

constinit std::atomic<MatmulOptions> current_options{MatmulOptions()};

Shape batch_of(const Shape& shape) {
  Shape batch;
  for (int axis = 0; axis < shape.rank() - 2; ++axis) batch.push_back(shape[axis]);
  return batch;
}

bool is_transposed(const Tensor& x) {
  return x.view().strides[x.ndim() - 2] == 1 && x.view().strides[x.ndim() - 1] > 1;
}

/// The gradient is laid out as its operand is, so that an update of that can fuse into the product.
Tensor product_derivative(const Step& step, const Tensor& gradient, int which) {
  const Tensor left = which == 0 ? gradient : matrix_transpose(step.inputs[0]);
  const Tensor right = which == 0 ? matrix_transpose(step.inputs[1]) : gradient;
  if (!is_transposed(step.inputs[which])) return matmul(left, right);
  return matrix_transpose(matmul(matrix_transpose(right), matrix_transpose(left)));
}

/// A matrix times a vector reads each element once, as a reduction does at memory bandwidth.
Tensor product_by_reduction(const Tensor& a, const Tensor& b, const Shape& shape) {
  const auto widened = [](const Tensor& x) { return is_floating(x.dtype()) ? widen(x) : x; };
  const Tensor sums = shape[-1] == 1 ? sum(widened(a) * widened(matrix_transpose(b)), -1)
                                     : sum(widened(matrix_transpose(a)) * widened(b), -2);
  return reshape(astype(sums, a.dtype()), shape);
}

/// Both have at least two axes, and one type.
Tensor product(const Tensor& a, const Tensor& b, Shape shape) {
  const std::int64_t depth = a.shape()[-1];
  shape.push_back(a.shape()[-2]);
  shape.push_back(b.shape()[-1]);
  check_shape("matmul", shape);
  if (depth == 0 || shape.count() == 0) return zeros(shape, a.dtype(), a.device());
  // A stack of rows times one matrix is a single larger product, and so is its gradient.
  if (a.ndim() > 2 && b.ndim() == 2) return reshape(product(reshape(a, {-1, depth}), b, {}), shape);

  const Tensor left = stop_gradient(a);
  const Tensor right = stop_gradient(b);
  const Tensor result = shape[-1] == 1 || shape[-2] == 1
                            ? product_by_reduction(left, right, shape)
                            : make_tensor(a.device(),
                                          {.kind = graph::Kind::matmul,
                                           .type = a.dtype(),
                                           .extent = depth,
                                           .matmul = matmul_options()},
                                          shape, shape, std::array{input(left), input(right)});
  return Tape::track(result, product_derivative, a, b);
}

}  // namespace

MatmulOptions matmul_options() { return current_options; }
void set_matmul_options(MatmulOptions options) { current_options = options; }

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.ndim() == 0 || b.ndim() == 0)
    fail("matmul: the shapes are {} and {}; use * to multiply by a scalar", a.shape(), b.shape());
  if (a.shape()[-1] != b.shape()[b.ndim() == 1 ? 0 : -2]) {
    fail("matmul: inner sizes differ: {} and {}; transpose the second operand?", a.shape(),
         b.shape());
  }
  check_same_device("matmul", a, b);
  const DType type = result_type(a.dtype(), b.dtype());
  if (type == DType::boolean) fail("matmul: the operands are bool; convert them with astype");
  if (a.ndim() == 1) return squeeze(matmul(expand_dims(a, 0), b), b.ndim() == 1 ? -1 : -2);
  if (b.ndim() == 1) return squeeze(matmul(a, expand_dims(b, 1)), -1);
  Shape batch;
  try {
    batch = broadcast_shapes("matmul", batch_of(a.shape()), batch_of(b.shape()));
  } catch (const InvalidArgument&) {
    fail("matmul: the leading axes of {} and {} do not broadcast", a.shape(), b.shape());
  }
  return product(astype(a, type), astype(b, type), batch);
}

}  // namespace kiln
