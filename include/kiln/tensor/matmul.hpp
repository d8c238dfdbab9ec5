#pragma once

#include "kiln/tensor/tensor.hpp"

namespace kiln {

/// NumPy's `matmul`: leading axes broadcast, and a vector operand loses its axis in the result.
/// Transposed and sliced operands are read in place. 16-bit floats accumulate in f32.
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace kiln
