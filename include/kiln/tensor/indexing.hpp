#pragma once

#include <vector>

#include "kiln/tensor/tensor.hpp"

// Negative indices count from the end. One that is out of range touches no memory; reading a result
// that depends on it throws `IndexError`.
namespace kiln {

/// Replaces `axis` of `x` by the axes of `indices`, as NumPy's `take` does.
Tensor take(const Tensor& x, const Tensor& indices, int axis);
/// For a one-dimensional `x`.
Tensor take(const Tensor& x, const Tensor& indices);
/// `indices` has the rank of `x`, and broadcasts with it on the other axes.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis = -1);

Tensor concat(const std::vector<Tensor>& parts, int axis = 0);
Tensor stack(const std::vector<Tensor>& parts, int axis = 0);

}  // namespace kiln
