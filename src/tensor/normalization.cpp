// These are plain compositions: the planner fuses them, and the tape differentiates them.
#include "kiln/tensor/normalization.hpp"
#include "kiln/tensor/autodiff.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/reductions.hpp"
#include "kiln/tensor/views.hpp"
#include "lang/math.hpp"
#include "tensor/elementwise_op.hpp"
#include "tensor/gather.hpp"
#include "tensor/primitives.hpp"

namespace kiln {
namespace {

/// `x` less its maximum, which keeps `exp` finite and changes neither softmax nor its gradient.
Tensor shifted(const char* operation, const Tensor& x, const Axes& axes) {
  axes.resolve(operation, x.ndim());
  const Tensor wide = widen(x);
  return x.size() == 0 ? wide : wide - max(stop_gradient(wide), axes, true);
}

/// `1 / sqrt(squares / count + epsilon)`. On small inputs, recording takes longer than the kernel.
Tensor inverse_deviation(const Tensor& squares, std::int64_t count, double epsilon) {
  static constexpr Function function{"layer_norm", Cost::costly, [](const Operands& v) {
                                       return 1 / lang::sqrt(v[0] / v[1] + v[2]);
                                     }};
  const auto derivative = [](const Step& step, const Tensor& gradient, int) {
    return gradient * (-0.5 * step.result * step.result * step.result) / step.inputs[1];
  };
  return ElementwiseOp{function, Typing::floating, derivative}.apply({squares, count, epsilon});
}

Tensor normalize(const Tensor& x, const Axes& axes, double epsilon) {
  if (!is_wide(x.dtype())) return normalize(widen(x), axes, epsilon);
  const Tensor total = sum(x, axes, true);
  const std::int64_t count = x.size() / std::max<std::int64_t>(total.size(), 1);
  const Tensor centred = x - total / count;
  return centred * inverse_deviation(sum(square(centred), axes, true), count, epsilon);
}

}  // namespace

Tensor softmax(const Tensor& x, const Axes& axes) {
  const Tensor weights = exp(shifted("softmax", x, axes));
  return astype(weights * reciprocal(sum(weights, axes, true)), floating_type(x.dtype()));
}

Tensor log_softmax(const Tensor& x, const Axes& axes) {
  const Tensor scores = shifted("log_softmax", x, axes);
  return astype(scores - log(sum(exp(scores), axes, true)), floating_type(x.dtype()));
}

Tensor layer_norm(const Tensor& x, double epsilon) {
  Tensor result = normalize(x, resolve_axis("layer_norm", -1, x.ndim()), epsilon);
  if (is_half(x.dtype())) return astype(result, x.dtype());
  return result;
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  std::vector<int> axes;
  bool fits = weight.shape() == bias.shape() && weight.ndim() >= 1 && weight.ndim() <= x.ndim();
  for (int axis = -weight.ndim(); fits && axis < 0; ++axis) {
    fits = weight.shape()[axis] == x.shape()[axis];
    axes.push_back(axis);
  }
  if (!fits)
    fail("layer_norm: the weight, {}, and the bias, {}, must both have the last sizes of {}",
         weight.shape(), bias.shape(), x.shape());
  const DType type =
      result_type(floating_type(x.dtype()), result_type(weight.dtype(), bias.dtype()));
  return astype(normalize(x, axes, epsilon) * weight + bias, type);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  static constexpr kernels::Function operation{"cross_entropy", kernels::Cost::cheap, nullptr};
  check_integer(operation.name, "labels", labels);
  check_same_device(operation.name, logits, labels);
  const Tensor column = expand_dims(labels, -1);
  if (logits.ndim() == 0 || column.shape() != with_size(logits.shape(), -1, 1)) {
    fail(
        "cross_entropy: the logits have shape {} and the labels {}; give one label for each row of "
        "logits",
        logits.shape(), labels.shape());
  }
  const std::int64_t classes = logits.shape()[-1];
  const Tensor scores = shifted(operation.name, logits, -1);
  // A comparison and not a gather, so that the loss and its gradient stay in one kernel.
  const Tensor is_label =
      positions(logits.device(), classes) == check_indices(operation, column, classes);
  const Tensor losses = log(sum(exp(scores), -1)) - sum(where(is_label, scores, 0), -1);
  return astype(mean(losses), floating_type(logits.dtype()));
}

}  // namespace kiln
