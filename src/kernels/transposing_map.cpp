// A block copies a tile of each transposed input into shared memory, reading along that input's
// lines, and then runs the map along the output's.
#include <algorithm>

#include "core/bits.hpp"
#include "kernels/schedules.hpp"
#include "kernels/space.hpp"
#include "lang/subgroup.hpp"

namespace kiln::kernels {
namespace {

using lang::Array;
using lang::Value;

int tile_side(const ir::Target& target) { return target.is_cpu() ? 128 : 64; }

class TransposingBlock {
 public:
  /// Rows run along `row_axis`, which the `staged` loads are contiguous in; columns along the last.
  TransposingBlock(const Frame& frame, const Value& block, int row_axis, std::vector<int> staged)
      : frame_(frame),
        row_axis_(row_axis),
        column_axis_(frame.fusion.rank() - 1),
        staged_(std::move(staged)),
        side_(tile_side(lang::target())),
        pitch_(side_ + (lang::target().is_cpu() ? 0 : 1)),
        corner_(frame.origin()) {
    const Sizes& shape = frame.fusion.shape;
    // Neighbouring blocks share what the device misses most: the CPU's read streams, or the
    // sectors that a GPU writes in part.
    const Value row_tiles = frame.size(ceil_div(shape[row_axis_], side_));
    const Value column_tiles = frame.size(ceil_div(shape[column_axis_], side_));
    const bool is_cpu = lang::target().is_cpu();
    auto [rest, row_tile] = divide(block, is_cpu ? row_tiles : column_tiles);
    auto [outer, column_tile] = divide(rest, is_cpu ? column_tiles : row_tiles);
    if (!is_cpu) std::swap(row_tile, column_tile);
    for (int axis = column_axis_ - 1; axis >= 0; --axis) {
      if (axis != row_axis_)
        std::tie(outer, corner_.coordinates[axis]) = divide(outer, frame.size(shape[axis]));
    }
    corner_.coordinates[row_axis_] = row_tile * side_;
    corner_.coordinates[column_axis_] = column_tile * side_;
    rows_ = frame.size(shape[row_axis_]) - corner_.coordinates[row_axis_];
    columns_ = frame.size(shape[column_axis_]) - corner_.coordinates[column_axis_];
    for (const int term : staged_)
      tiles_.push_back(Array::shared(frame.fusion.terms[term].type, side_ * pitch_));
  }

  void run_on_cpu() const {
    const int lanes = lang::target().subgroup_size;
    const Value lane = lang::lane_index();
    const Value rows = lang::min(rows_, side_);
    const Value columns = lang::min(columns_, side_);
    lang::loop(0, columns, lanes, [&](const Value& column) {
      lang::loop(0, rows, lanes, [&](const Value& row) {
        for (std::size_t i = 0; i < staged_.size(); ++i) {
          std::vector<Value> square(lanes);
          for (int j = 0; j < lanes; ++j) {
            Evaluator input = at(row + lane, lang::min(column + j, columns - 1),
                                 lane_below(rows - row), row_axis_);
            input.prefetch(row_axis_, side_);
            square[j] = input.get(staged_[i])[0];
          }
          square = lang::transpose_lanes(square);
          for (int j = 0; j < lanes; ++j)
            tiles_[i].store((row + j) * pitch_ + column + lane, square[j]);
        }
      });
    });
    const Layout& output = frame_.fusion.stores[0].layout;
    const bool is_ragged = product(frame_.fusion.shape) >= 16 * large_domain &&
                           output.strides.back().is_literal(1) &&
                           !is_aligned(output, column_axis_, lanes);
    lang::loop(0, rows, 1, [&](const Value& row) {
      const auto finish = [&](const Value& column, const Value& mask) {
        Evaluator point = output_at(row, column + lane, mask, is_ragged ? &output : nullptr);
        store_all({&point, 1}, frame_.fusion.stores);
      };
      // A few elements first, so that the other stores each fill one cache line.
      Value head = frame_.size(0);
      if (is_ragged) {
        const Value start = frame_.index(output, at(row, 0, true, column_axis_).point()) +
                            frame_.size(output.offset);
        head = lang::min(-start & (lanes - 1), columns);
        finish(0, lane_below(head));
      }
      const Value tail = columns - ((columns - head) & (lanes - 1));
      lang::loop(head, tail, lanes, [&](const Value& column) { finish(column, true); });
      lang::if_then(tail < columns, [&] { finish(tail, lane_below(columns - tail)); });
    });
  }

  void run_on_gpu() const {
    const int lines = gpu_block_threads / side_;
    const Value along = lang::thread_index() % side_;
    const Value across = lang::thread_index() / side_;
    const auto inside = [&](const Value& row, const Value& column) {
      return (row < rows_) & (column < columns_);
    };
    for (std::size_t i = 0; i < staged_.size(); ++i) {
      std::vector<Value> values;
      for (int line = 0; line < side_; line += lines) {
        values.push_back(
            at(along, across + line, inside(along, across + line), row_axis_).get(staged_[i])[0]);
      }
      for (int j = 0; j < std::ssize(values); ++j)
        tiles_[i].store(along * pitch_ + across + j * lines, values[j]);
    }
    lang::barrier();
    constexpr int unroll = 4;
    lang::loop(0, side_, lines * unroll, [&](const Value& first) {
      std::vector<Evaluator> points;
      for (int j = 0; j < unroll; ++j) {
        const Value row = first + across + j * lines;
        points.push_back(output_at(row, along, inside(row, along)));
      }
      store_all(points, frame_.fusion.stores);
    });
  }

 private:
  Evaluator at(const Value& row, const Value& column, const Value& mask, int direction,
               const Layout* aligned = nullptr) const {
    Point point{corner_.coordinates, mask, direction, 1, aligned};
    point.coordinates[row_axis_] = point.coordinates[row_axis_] + row;
    point.coordinates[column_axis_] = point.coordinates[column_axis_] + column;
    return {frame_, point};
  }

  Evaluator output_at(const Value& row, const Value& column, const Value& mask,
                      const Layout* aligned = nullptr) const {
    Evaluator point = at(row, column, mask, column_axis_, aligned);
    for (std::size_t i = 0; i < staged_.size(); ++i)
      point.set(staged_[i], {tiles_[i].load(row * pitch_ + column)});
    return point;
  }

  const Frame& frame_;
  int row_axis_;
  int column_axis_;
  std::vector<int> staged_;
  int side_;
  int pitch_;  ///< Odd on a GPU, so that a column spreads over the banks.
  Point corner_;
  Value rows_;  ///< From the corner to the end of the domain.
  Value columns_;
  std::vector<Array> tiles_;
};

}  // namespace

std::optional<Stage> schedule_transposing_map(const Fusion& fusion, const ir::Target& target) {
  const int side = tile_side(target);
  const int last = fusion.rank() - 1;
  for (int row_axis = last - 1; row_axis >= 0; --row_axis) {
    std::vector<int> staged;
    // On a GPU, more would leave room for too few blocks.
    int free_bytes = std::min(target.shared_memory_bytes, (target.is_cpu() ? 512 : 48) << 10);
    for (int i = 0; i < std::ssize(fusion.terms); ++i) {
      const Term& term = fusion.terms[i];
      const int bytes = side * (side + 1) * size_of(term.type);
      if (term.kind != Term::Kind::load || bytes > free_bytes ||
          !term.layout.strides[row_axis].is_literal(1) || term.layout.strides[last].literal())
        continue;
      staged.push_back(i);
      free_bytes -= bytes;
    }
    if (staged.empty() || min(fusion.shape[row_axis], fusion.shape[last]) < 16) continue;
    Sizes grid = fusion.shape;
    grid[row_axis] = ceil_div(grid[row_axis], side);
    grid[last] = ceil_div(grid[last], side);
    return Stage{"transpose", fusion, target.is_cpu() ? target.subgroup_size : gpu_block_threads,
                 product(grid), [=](const Frame& frame, const Value& block) {
                   const TransposingBlock tile(frame, block, row_axis, staged);
                   lang::target().is_cpu() ? tile.run_on_cpu() : tile.run_on_gpu();
                 }};
  }
  return std::nullopt;
}

}  // namespace kiln::kernels
