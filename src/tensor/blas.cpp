#include "kiln/tensor/blas.hpp"

#include <array>

#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/matmul.hpp"
#include "tensor/evaluate.hpp"
#include "tensor/primitives.hpp"

namespace kiln {
namespace {

void check_fits(const char* operation, const Tensor& value, const Tensor& target) {
  check_same_device(operation, value, target);
  if (value.shape() != target.shape() || value.dtype() != target.dtype()) {
    fail("{}: the result is {} {}, but the target is {} {}", operation, value.dtype(),
         value.shape(), target.dtype(), target.shape());
  }
}

void overwrite(const char* operation, Tensor& target, Tensor value) {
  check_fits(operation, value, target);
  eval_replacing(std::array<const Tensor*, 1>{&value}, std::array<const Tensor*, 1>{&target});
  target = std::move(value);
}

/// In a function of its own, so that no temporary is alive, and so stored, when it is evaluated.
Tensor scaled_product(const char* operation, Scalar alpha, const Tensor& a, const Tensor& b,
                      Scalar beta, const Tensor& c) {
  const Tensor product = matmul(a, b);
  check_fits(operation, product, c);
  const Tensor scaled = alpha.to_double() == 0 ? zeros_like(c) : product * alpha;
  return beta.to_double() == 0 ? scaled : scaled + c * beta;
}

}  // namespace

void gemm(Scalar alpha, const Tensor& a, const Tensor& b, Scalar beta, Tensor& c) {
  if (a.ndim() < 2 || b.ndim() < 2)
    fail("gemm: {} and {} are not both matrices; use gemv or dot", a.shape(), b.shape());
  overwrite("gemm", c, scaled_product("gemm", alpha, a, b, beta, c));
}

void gemv(Scalar alpha, const Tensor& a, const Tensor& x, Scalar beta, Tensor& y) {
  if (a.ndim() < 2 || x.ndim() != 1)
    fail("gemv: {} and {} are not a matrix and a vector", a.shape(), x.shape());
  overwrite("gemv", y, scaled_product("gemv", alpha, a, x, beta, y));
}

void axpy(Scalar alpha, const Tensor& x, Tensor& y) {
  check_fits("axpy", x, y);
  overwrite("axpy", y, x * alpha + y);
}

void scal(Scalar alpha, Tensor& x) { overwrite("scal", x, x * alpha); }

Tensor dot(const Tensor& x, const Tensor& y) {
  if (x.ndim() != 1 || x.shape() != y.shape())
    fail("dot: {} and {} are not vectors of one length", x.shape(), y.shape());
  return matmul(x, y);
}

}  // namespace kiln
