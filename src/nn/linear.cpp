#include <cmath>

#include "core/fail.hpp"
#include "kiln/nn/linear.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/matmul.hpp"
#include "kiln/tensor/views.hpp"

namespace kiln::nn {

Linear::Linear(random::Key key, std::int64_t inputs, std::int64_t outputs, Device device) {
  if (inputs < 1 || outputs < 1)
    fail("Linear: {} inputs and {} outputs; both must be positive", inputs, outputs);
  const double bound = 1 / std::sqrt(static_cast<double>(inputs));
  const auto draw = [&](int stream, const Shape& shape) {
    // Stored now, so that the first training step has the same plan as the rest.
    Tensor values =
        random::uniform(random::fold_in(key, stream), shape, DType::f32, device) * (2 * bound) -
        bound;
    eval(values);
    return values;
  };
  weight = draw(0, {outputs, inputs});
  bias = draw(1, {outputs});
}

Tensor Linear::operator()(const Tensor& x) const {
  if (x.ndim() == 0 || x.shape()[-1] != weight.shape()[-1]) {
    fail("Linear: the input has shape {}, but the weight, {}, takes a last size of {}", x.shape(),
         weight.shape(), weight.shape()[-1]);
  }
  const Tensor product = matmul(x, matrix_transpose(weight));
  return bias.has_value() ? product + bias : product;
}

}  // namespace kiln::nn
