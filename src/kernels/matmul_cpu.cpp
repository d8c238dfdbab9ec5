// A block takes one panel of columns and many rows. It packs a slab of B into shared memory, and
// runs a register tile down the rows, broadcasting A from where it lies.
#include "kernels/matmul_tile.hpp"
#include "kernels/space.hpp"
#include "lang/subgroup.hpp"

namespace kiln::kernels {
namespace {

using lang::Array;
using lang::Value;

constexpr int slab_depth = 512;
constexpr int most_block_rows = 384;

struct RegisterTile {
  int rows;
  int vectors;
};

RegisterTile choose_register_tile(const Fusion& fusion, DType sum_type, int lanes) {
  // Three quarters of the registers hold sums: 24 of AVX-512's, or 12.
  const int widest = (lanes == 16 ? 4 : 2) * 4 / size_of(sum_type);
  for (int vectors = 1; vectors < widest; vectors *= 2) {
    if (fusion.shape.back() <= Size(vectors) * lanes) return {8, vectors};
  }
  return {6, widest};
}

class CpuMatmul {
 public:
  CpuMatmul(const Frame& frame, const Product& matmul, const Value& block, RegisterTile shape,
            const Size& block_rows)
      : frame_(frame),
        shape_(shape),
        lanes_(lang::target().subgroup_size),
        columns_(shape.vectors * lanes_),
        tile_(frame, matmul, block, block_rows, columns_),
        is_b_transposed_(matmul.b.depth_stride.is_literal(1)),
        rows_(lang::min(tile_.a.lines, frame.size(block_rows))),
        packed_(Array::shared(tile_.sum_type, slab_depth * columns_)),
        sums_(Array::shared(tile_.sum_type, most_block_rows * columns_)) {}

  void run() const {
    lang::loop(0, tile_.depth, slab_depth, [&](const Value& start) {
      const Value depth = lang::min(tile_.depth - start, slab_depth);
      const Value is_last = start + depth == tile_.depth;
      is_b_transposed_ ? pack_transposing(start, depth) : pack(start, depth);
      lang::loop(0, rows_, shape_.rows, [&](const Value& row) {
        lang::if_then(is_last, [&] {
          for_each_output(
              row, [&](Evaluator& point, const Value&) { point.prefetch(point.point().axis, 0); });
        });
        multiply(row, start, depth);
        lang::if_then(is_last, [&] {
          for_each_output(row, [&](Evaluator& point, const Value& index) {
            tile_.supply(point, sums_.load(index));
            store_all({&point, 1}, frame_.fusion.stores);
          });
        });
      });
    });
  }

 private:
  Value load_b(const Value& column, const Value& k, const Value& mask) const {
    return lang::cast(tile_.b.array.load(tile_.b.index(column, k), mask), tile_.sum_type);
  }

  void pack(const Value& start, const Value& depth) const {
    const Value lane = lang::lane_index();
    lang::loop(0, depth, 1, [&](const Value& k) {
      for (int column = 0; column < columns_; column += lanes_) {
        packed_.store(k * columns_ + column + lane,
                      load_b(column + lane, start + k, lane_below(tile_.b.lines - column)));
      }
    });
  }

  void pack_transposing(const Value& start, const Value& depth) const {
    const Value lane = lang::lane_index();
    lang::loop(frame_.size(0), columns_, lanes_, [&](const Value& column) {
      lang::loop(0, depth, lanes_, [&](const Value& k) {
        std::vector<Value> square(lanes_);
        for (int j = 0; j < lanes_; ++j) {
          square[j] = load_b(lang::min(column + j, tile_.b.lines - 1), start + k + lane,
                             lane_below(depth - k));
        }
        square = lang::transpose_lanes(square);
        for (int j = 0; j < lanes_; ++j)
          packed_.store((k + j) * columns_ + column + lane, square[j]);
      });
    });
  }

  /// Rows past the end repeat the last one, so that the inner loop needs no masks.
  void multiply(const Value& row, const Value& start, const Value& depth) const {
    const Value lane = lang::lane_index();
    const auto sum_index = [&](int i) { return row * columns_ + i * lanes_ + lane; };
    std::vector<lang::Var> sums;
    for (int i = 0; i < shape_.rows * shape_.vectors; ++i)
      sums.emplace_back(lang::constant(tile_.sum_type, 0));
    std::vector<Value> lines(shape_.rows);
    for (int r = 0; r < shape_.rows; ++r) lines[r] = lang::min(row + r, rows_ - 1);
    lang::loop(0, depth, 1, [&](const Value& k) {
      std::vector<Value> b(shape_.vectors);
      for (int v = 0; v < shape_.vectors; ++v)
        b[v] = packed_.load(k * columns_ + v * lanes_ + lane);
      for (int r = 0; r < shape_.rows; ++r) {
        const Value a =
            lang::cast(tile_.a.array.load(tile_.a.index(lines[r], start + k)), tile_.sum_type);
        for (int v = 0; v < shape_.vectors; ++v) {
          const lang::Var& sum = sums[r * shape_.vectors + v];
          sum.set(lang::fma(a, b[v], sum.get()));
        }
      }
    });
    lang::if_then(start > 0, [&] {
      for (int i = 0; i < std::ssize(sums); ++i)
        sums[i].set(sums[i].get() + sums_.load(sum_index(i)));
    });
    for (int i = 0; i < std::ssize(sums); ++i) sums_.store(sum_index(i), sums[i].get());
  }

  /// Visits each vector of the register tile at `first_row`, with its index among the sums.
  void for_each_output(const Value& first_row,
                       const std::function<void(Evaluator&, const Value&)>& visit) const {
    const Value lane = lang::lane_index();
    lang::loop(first_row, lang::min(first_row + shape_.rows, rows_), 1, [&](const Value& row) {
      lang::loop(0, lang::min(tile_.b.lines, columns_), lanes_, [&](const Value& column) {
        Evaluator point = tile_.at(row, column + lane, lane_below(tile_.b.lines - column));
        visit(point, row * columns_ + column + lane);
      });
    });
  }

  const Frame& frame_;
  RegisterTile shape_;
  int lanes_;
  int columns_;
  MatmulTile tile_;
  bool is_b_transposed_;
  Value rows_;
  Array packed_;
  Array sums_;
};

}  // namespace

Stage schedule_cpu_matmul(const Fusion& fusion, const Product& matmul, const ir::Target& target) {
  const RegisterTile shape =
      choose_register_tile(fusion, product_accumulator(matmul.type), target.subgroup_size);
  const Size columns = Size(shape.vectors) * target.subgroup_size;
  const Size rows = fusion.shape[fusion.rank() - 2];
  // Each block packs B again, so rows are split only as far as the threads need.
  const Size for_threads =
      ceil_div(Size(target.compute_units), MatmulTile::count(fusion, rows, columns));
  const Size row_blocks =
      max(ceil_div(rows, most_block_rows), min(for_threads, ceil_div(rows, 16)));
  const Size block_rows = round_up(ceil_div(rows, row_blocks), shape.rows);
  return {"matmul", fusion, target.subgroup_size, MatmulTile::count(fusion, block_rows, columns),
          [=](const Frame& frame, const Value& block) {
            CpuMatmul(frame, matmul, block, shape, block_rows).run();
          }};
}

}  // namespace kiln::kernels
