#pragma once

#include <span>

#include "kiln/tensor/tensor.hpp"

namespace kiln {

/// As `eval`, for a caller that will overwrite each of `replaced` if this succeeds. Their memory
/// can then be reused in place, and yet they are intact if it throws.
void eval_replacing(std::span<const Tensor* const> tensors,
                    std::span<const Tensor* const> replaced);

}  // namespace kiln
