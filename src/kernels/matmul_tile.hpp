#pragma once

#include <algorithm>

#include "core/bits.hpp"
#include "kernels/evaluator.hpp"
#include "kernels/schedules.hpp"

namespace kiln::kernels {

/// The part of a matrix product that one block computes: what both matmul schedules share.
class MatmulTile {
 public:
  /// One factor, seen from the tile. Its lines are the rows of A or the columns of B.
  struct Factor {
    lang::Array array;
    lang::Value start;
    lang::Value line_stride;
    lang::Value depth_stride;
    lang::Value lines;  ///< From the tile's first to the end of the matrix.

    lang::Value index(const lang::Value& line, const lang::Value& k) const {
      return start + line * line_stride + k * depth_stride;
    }
  };

  static Size count(const Fusion& fusion, const Size& rows, const Size& columns) {
    Sizes grid = fusion.shape;
    grid[grid.size() - 2] = ceil_div(grid[grid.size() - 2], rows);
    grid.back() = ceil_div(grid.back(), columns);
    return product(grid);
  }

  MatmulTile(const Frame& frame, const Product& matmul, const lang::Value& block, const Size& rows,
             const Size& columns)
      : frame_(frame),
        row_axis_(frame.fusion.rank() - 2),
        corner_(locate(block, rows, columns)),
        a(factor(matmul.a, matmul.type, row_axis_)),
        b(factor(matmul.b, matmul.type, row_axis_ + 1)),
        depth(frame.size(matmul.depth)),
        sum_type(product_accumulator(matmul.type)) {}

  Evaluator at(const lang::Value& row, const lang::Value& column, const lang::Value& mask) const {
    Point point{corner_.coordinates, mask, row_axis_ + 1};
    point.coordinates[row_axis_] = point.coordinates[row_axis_] + row;
    point.coordinates.back() = point.coordinates.back() + column;
    return {frame_, point};
  }

  /// Gives the epilogue at `point` its finished sum.
  void supply(Evaluator& point, const lang::Value& sum) const {
    const std::vector<Term>& terms = frame_.fusion.terms;
    const auto term = std::ranges::find(terms, Term::Kind::product, &Term::kind);
    point.set(static_cast<int>(term - terms.begin()), {lang::cast(sum, term->type)});
  }

 private:
  Point locate(const lang::Value& block, const Size& rows, const Size& columns) const {
    const Sizes& shape = frame_.fusion.shape;
    const auto [rest, column_tile] = divide(block, frame_.size(ceil_div(shape.back(), columns)));
    const auto [batch, row_tile] = divide(rest, frame_.size(ceil_div(shape[row_axis_], rows)));
    Point corner = frame_.origin();
    frame_.unravel(batch, 0, row_axis_, corner);
    corner.coordinates[row_axis_] = row_tile * frame_.size(rows);
    corner.coordinates.back() = column_tile * frame_.size(columns);
    return corner;
  }

  Factor factor(const Product::Factor& source, DType type, int axis) const {
    return {frame_.arguments.buffer(source.buffer, type, source.layout.offset),
            frame_.index(source.layout, corner_), frame_.size(source.layout.strides[axis]),
            frame_.size(source.depth_stride),
            frame_.size(frame_.fusion.shape[axis]) - corner_.coordinates[axis]};
  }

  const Frame& frame_;
  int row_axis_;
  Point corner_;

 public:
  const Factor a;
  const Factor b;
  const lang::Value depth;
  const DType sum_type;
};

}  // namespace kiln::kernels
