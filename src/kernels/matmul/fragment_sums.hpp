#pragma once

#include <vector>

#include "kernels/matmul/pieces.hpp"
#include "kernels/matmul/tile.hpp"

// What the two tensor-core schedules share: a thread's sums, and their way into the epilogue.
namespace kiln::kernels {

/// Tensor cores truncate as they accumulate. So for f32, the product of the first pieces is moved
/// into ordinary sums after each slab, and the far smaller corrections now and then.
class FragmentSums {
 public:
  /// The depth after which the corrections are moved.
  static constexpr int correction_depth = 4096;

  FragmentSums(int count, bool is_split);

  /// Adds `slab` to `total`.
  void promote_slab() const;
  /// Adds `corrections` of pieces of `type` to `total`, and clears them.
  void promote_corrections(DType type) const;

  std::vector<lang::Variable> total;
  std::vector<lang::Variable> slab;
  std::vector<lang::Variable> corrections;
};

/// Takes a subgroup's sums through shared memory, so that the epilogue runs along rows, in a loop.
class FragmentEpilogue {
 public:
  explicit FragmentEpilogue(int subgroups);

  /// `sums` are fragments of 16 x 8, in row-major order over `columns` columns from `row` and
  /// `column` of the tile.
  void run(const Frame& frame, const TensorCoreProduct& product, const MatmulTile& tile,
           const lang::Value& scheme, std::span<const lang::Variable> sums, const lang::Value& row,
           const lang::Value& column, int columns) const;

 private:
  lang::Array staging_;
};

}  // namespace kiln::kernels
