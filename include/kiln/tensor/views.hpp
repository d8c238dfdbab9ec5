#pragma once

#include <cstdint>

#include "kiln/tensor/tensor.hpp"

// A view copies nothing: it is folded into the reads of whatever uses it.
namespace kiln {

/// One size may be -1. Copies only if no strides can express the new shape.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor permute_dims(const Tensor& x, const Axes& axes);
/// Swaps the last two axes.
Tensor matrix_transpose(const Tensor& x);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor expand_dims(const Tensor& x, int axis);
Tensor squeeze(const Tensor& x, const Axes& axes);
Tensor flip(const Tensor& x, const Axes& axes = Axes::all());

/// Python's `x[start:stop:step]` along `axis`: negative bounds count from the end, and bounds past
/// either end are clipped. `step` is positive; use `flip` to reverse.
Tensor slice(const Tensor& x, int axis, std::int64_t start, std::int64_t stop,
             std::int64_t step = 1);

/// The same values, stored row-major in memory of their own once evaluated.
Tensor contiguous(const Tensor& x);

}  // namespace kiln
