#pragma once

#include "kiln/tensor/tensor.hpp"

namespace kiln {

Tensor softmax(const Tensor& x, const Axes& axes = -1);
Tensor log_softmax(const Tensor& x, const Axes& axes = -1);

/// Normalises the last axis to mean 0 and variance 1.
Tensor layer_norm(const Tensor& x, double epsilon = 1e-5);
/// Normalises the trailing axes that `weight` and `bias` span, then scales and shifts.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon = 1e-5);

/// The mean of `-log_softmax(logits)[label]`. Classes are the last axis of `logits`, and `labels`
/// holds integers in `[0, classes)` with the shape of the other axes.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);

}  // namespace kiln
