#pragma once

#include "kernels/function.hpp"
#include "kiln/tensor/tensor.hpp"

namespace kiln {

/// `indices` as i64. One outside `[0, bound)` becomes zero, and is reported under `operation`'s
/// name.
Tensor check_indices(const kernels::Function& operation, const Tensor& indices, std::int64_t bound);

/// As `take_along_axis`, for i64 indices that are known to be in range.
Tensor gather(const Tensor& x, const Tensor& indices, int axis);

struct Spread {
  Tensor values;      ///< Some element of the source wherever nothing is covered.
  Tensor is_covered;  ///< Broadcasts to `values`.
};

/// Puts the elements of `x` at `start`, `start + step`, ... of an axis of `length`.
Spread spread_along(const Tensor& x, int axis, std::int64_t length, std::int64_t start,
                    std::int64_t step);

}  // namespace kiln
