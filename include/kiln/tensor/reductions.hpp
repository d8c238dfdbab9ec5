#pragma once

#include "kiln/tensor/tensor.hpp"

// 16-bit floats accumulate in f32. `max`, `min`, `argmax` and `argmin` propagate NaN, and refuse
// an empty axis.
namespace kiln {

/// Integers and bools give i64, or u64 if unsigned; so does `prod`.
Tensor sum(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);
Tensor prod(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);
Tensor max(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);
Tensor all(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);

/// The first such position, as i64, counted row-major over `axes`.
Tensor argmax(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);
Tensor argmin(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);

/// Integers and bools give f32.
Tensor mean(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false);
/// Divides by the count less `correction`.
Tensor var(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false,
           double correction = 0);
Tensor stddev(const Tensor& x, const Axes& axes = Axes::all(), bool keepdims = false,
              double correction = 0);

}  // namespace kiln
