#include "kernels/matmul/tile.hpp"

#include <algorithm>
#include <utility>

#include "core/bits.hpp"

namespace kiln::kernels {

using lang::Value;

Size MatmulTile::count(const Fusion& fusion, const Size& rows, const Size& columns) {
  Sizes grid = fusion.shape;
  grid[grid.size() - 2] = ceil_div(grid[grid.size() - 2], rows);
  grid.back() = ceil_div(grid.back(), columns);
  return product(grid);
}

MatmulTile::MatmulTile(const Frame& frame, const Product& matmul, const Value& tile,
                       const Size& rows, const Size& columns, int band)
    : frame_(frame),
      row_axis_(frame.fusion.rank() - 2),
      corner_(locate(tile, rows, columns, band)),
      first_depth(corner_.coordinates[0] * frame.size(matmul.part_depth)),
      depth(matmul.part_depth.is_literal(0)
                ? frame.size(matmul.depth)
                : lang::min(frame.size(matmul.depth) - first_depth, frame.size(matmul.part_depth))),
      a(factor(matmul.a, matmul.type, row_axis_)),
      b(factor(matmul.b, matmul.type, row_axis_ + 1)),
      sum_type(product_accumulator(matmul.type)) {}

Evaluator MatmulTile::at(const Value& row, const Value& column, const Value& mask,
                         int width) const {
  Point point{corner_.coordinates, mask, row_axis_ + 1, width};
  point.coordinates[row_axis_] = a.first_line + row;
  point.coordinates.back() = b.first_line + column;
  return {frame_, point};
}

void MatmulTile::supply(Evaluator& point, Elements sums) const {
  const std::vector<Term>& terms = frame_.fusion.terms;
  const auto term = std::ranges::find(terms, Term::Kind::product, &Term::kind);
  for (Value& sum : sums) sum = lang::cast(sum, term->type);
  point.set(static_cast<int>(term - terms.begin()), std::move(sums));
}

Point MatmulTile::locate(const Value& tile, const Size& rows, const Size& columns, int band) const {
  const Sizes& shape = frame_.fusion.shape;
  const Size row_tiles = ceil_div(shape[row_axis_], rows);
  const Size column_tiles = ceil_div(shape.back(), columns);
  const auto [batch, in_matrix] =
      row_axis_ == 0 ? std::pair(tile, tile) : divide(tile, frame_.size(row_tiles * column_tiles));
  const auto [band_number, in_band] = divide(in_matrix, frame_.size(column_tiles * band));
  const Value height =
      band == 1 ? frame_.size(1) : lang::min(frame_.size(row_tiles) - band_number * band, band);
  const auto [column_tile, row_in_band] = divide(in_band, height);
  Point corner = frame_.origin();
  frame_.unravel(batch, 0, row_axis_, corner);
  corner.coordinates[row_axis_] = (band_number * band + row_in_band) * frame_.size(rows);
  corner.coordinates.back() = column_tile * frame_.size(columns);
  return corner;
}

MatmulTile::Factor MatmulTile::factor(const Product::Factor& source, DType type, int axis) const {
  Point origin = corner_;
  const Value first_line = std::exchange(origin.coordinates[axis], frame_.size(0));
  const Value matrix = frame_.index(source.layout, origin);
  const Value line_stride = frame_.size(source.layout.strides[axis]);
  const Value depth_stride = frame_.size(source.depth_stride);
  return {frame_.arguments.buffer(source.buffer, type, source.layout.offset),
          matrix,
          first_line,
          frame_.size(frame_.fusion.shape[axis]) - first_line,
          line_stride,
          depth_stride,
          matrix + first_line * line_stride + first_depth * depth_stride};
}

}  // namespace kiln::kernels
