#pragma once

#include "kiln/tensor/tensor.hpp"

// Each call that takes a `Tensor&` queues one fused update of it, which keeps its shape and dtype.
// The update is in place unless a copy or a view still holds the old value, which then keeps it.
// Transposes are views: pass `matrix_transpose(a)`.
namespace kiln {

/// `c = alpha * matmul(a, b) + beta * c`. If `beta` is zero `c` is not read, and if `alpha` is, `a`
/// and `b` are not.
void gemm(Scalar alpha, const Tensor& a, const Tensor& b, Scalar beta, Tensor& c);
/// The same for a matrix and two vectors.
void gemv(Scalar alpha, const Tensor& a, const Tensor& x, Scalar beta, Tensor& y);
/// `y = alpha * x + y`
void axpy(Scalar alpha, const Tensor& x, Tensor& y);
/// `x = alpha * x`
void scal(Scalar alpha, Tensor& x);
/// The inner product of two vectors.
Tensor dot(const Tensor& x, const Tensor& y);

}  // namespace kiln
