#pragma once

#include "kiln/core/matmul_options.hpp"
#include "kiln/tensor/tensor.hpp"

namespace kiln {

/// NumPy's `matmul`: leading axes broadcast, and a vector operand loses its axis in the result.
/// Transposed and sliced operands are read in place. 16-bit floats accumulate in f32.
Tensor matmul(const Tensor& a, const Tensor& b);

/// The options of the products that any thread records from now on.
void set_matmul_options(MatmulOptions options);
MatmulOptions matmul_options();

}  // namespace kiln
