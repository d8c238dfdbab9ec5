#pragma once

#include "kernels/evaluator.hpp"

namespace kiln::kernels {

/// The type in which a product of `type` is summed: f32 for 16-bit floats, and unsigned, so that it
/// wraps, for integers.
constexpr DType product_accumulator(DType type) {
  if (is_floating(type)) return is_half(type) ? DType::f32 : type;
  return size_of(type) == 8 ? DType::u64 : DType::u32;
}

/// The part of a matrix product that one block computes: what all matmul schedules share.
class MatmulTile {
 public:
  /// One factor, seen from the tile. Its lines are the rows of A or the columns of B.
  struct Factor {
    lang::Array array;
    lang::Value matrix;  ///< Where the tile's matrix of the batch starts.
    lang::Value first_line;
    lang::Value lines;  ///< From the first to the end of the matrix.
    lang::Value line_stride;
    lang::Value depth_stride;
    lang::Value start;

    lang::Value index(const lang::Value& line, const lang::Value& k) const {
      return start + line * line_stride + k * depth_stride;
    }
  };

  static Size count(const Fusion& fusion, const Size& rows, const Size& columns);

  /// Tile number `tile`. Tiles are numbered down bands of `band` tiles' height, so that those which
  /// run at one time share their factors in the cache.
  MatmulTile(const Frame& frame, const Product& matmul, const lang::Value& tile, const Size& rows,
             const Size& columns, int band = 1);

  /// The epilogue at `width` elements of a row of the tile.
  Evaluator at(const lang::Value& row, const lang::Value& column, const lang::Value& mask,
               int width = 1) const;
  lang::Value contains(const lang::Value& row, const lang::Value& column) const {
    return (row < a.lines) & (column < b.lines);
  }

  /// Gives the epilogue at `point` its finished sums.
  void supply(Evaluator& point, Elements sums) const;

 private:
  Point locate(const lang::Value& tile, const Size& rows, const Size& columns, int band) const;
  Factor factor(const Product::Factor& source, DType type, int axis) const;

  const Frame& frame_;
  int row_axis_;
  Point corner_;

 public:
  const lang::Value first_depth;
  const lang::Value depth;  ///< From the first.
  const Factor a;
  const Factor b;
  const DType sum_type;
};

}  // namespace kiln::kernels
