// A block goes through the depth in slabs. For each panel of its columns it packs the slab of B
// into shared memory, and runs a register tile down the rows. A is broadcast from where it lies if
// it can be, and is otherwise packed once for several panels.

#include "kernels/matmul/engines.hpp"
#include "kernels/matmul/tile.hpp"
#include "kernels/space.hpp"
#include "lang/subgroup.hpp"

namespace kiln::kernels {
namespace {

using lang::Array;
using lang::Value;

struct Blocking {
  int tile_rows;
  int tile_vectors;
  /// Steps of depth in each packed word: 2 where one instruction multiplies pairs of bf16.
  int word_depth;
  bool packs_a;
  Size rows;
  Size columns;

  // What a block packs and sums stays within the L2 cache.
  int slab_words() const { return packs_a ? 128 : 1024; }
  int most_rows() const { return packs_a ? 384 : 768; }
  int most_panels() const { return packs_a ? 4 : 1; }
};

class CpuMatmul {
 public:
  CpuMatmul(const Frame& frame, const Product& matmul, const Value& block, const Blocking& blocking)
      : frame_(frame),
        matmul_(matmul),
        blocking_(blocking),
        lanes_(lang::target().subgroup_size),
        panel_(blocking.tile_vectors * lanes_),
        a_pitch_(blocking.slab_words() + lanes_),
        tile_(frame, matmul, block, blocking.rows, blocking.columns),
        rows_(lang::min(tile_.a.lines, frame.size(blocking.rows))),
        word_type_(blocking.word_depth == 2 ? DType::u32 : tile_.sum_type),
        packed_a_(
            Array::shared(word_type_, blocking.packs_a ? blocking.most_rows() * a_pitch_ : 1)),
        packed_b_(Array::shared(word_type_, blocking.slab_words() * panel_)),
        sums_(Array::shared(tile_.sum_type,
                            blocking.most_rows() * blocking.most_panels() * panel_)) {}

  void run() const {
    const int slab_depth = blocking_.slab_words() * blocking_.word_depth;
    lang::loop(0, tile_.depth, slab_depth, [&](const Value& start) {
      const Value depth = lang::min(tile_.depth - start, slab_depth);
      const Slab slab{start, depth, (depth + (blocking_.word_depth - 1)) / blocking_.word_depth};
      if (blocking_.packs_a)
        pack({tile_.a, frame_.size(0), rows_, rows_, matmul_.a.depth_stride.is_literal(1)}, slab,
             packed_a_, a_pitch_, true);
      lang::loop(0, lang::min(tile_.b.lines, frame_.size(blocking_.columns)), panel_,
                 [&](const Value& column) { run_panel(slab, column); });
    });
  }

 private:
  struct Slab {
    Value start;
    Value depth;
    Value words;
  };

  struct Lines {
    const MatmulTile::Factor& factor;
    Value first;
    Value count;
    /// At least `count`. Stale memory in the lanes past the end could be subnormal, and so slow.
    Value filled;
    bool run_along_depth;
  };

  void run_panel(const Slab& slab, const Value& column) const {
    const Value columns = lang::min(tile_.b.lines - column, panel_);
    const Value is_last = slab.start + slab.depth == tile_.depth;
    // The last panel may be mostly empty.
    const Value is_wide = columns * 2 > panel_;
    pack({tile_.b, column, columns, lang::select(is_wide, panel_, columns),
          matmul_.b.depth_stride.is_literal(1)},
         slab, packed_b_, panel_, false);
    lang::loop(0, rows_, blocking_.tile_rows, [&](const Value& row) {
      const auto for_each_output = [&](const std::function<void(Evaluator&, const Value&)>& visit) {
        lang::loop(row, lang::select(is_last, lang::min(row + blocking_.tile_rows, rows_), 0), 1,
                   [&](const Value& r) {
                     lang::loop(0, columns, lanes_, [&](const Value& c) {
                       Evaluator point =
                           tile_.at(r, column + c + lang::lane_index(), lane_below(columns - c));
                       visit(point, sum_index(r, column, c));
                     });
                   });
      };
      for_each_output(
          [&](Evaluator& point, const Value&) { point.prefetch(point.point().axis, 0); });
      const auto whole_tile = [&] {
        multiply(slab, row, column, frame_.size(0), blocking_.tile_vectors);
      };
      if (blocking_.tile_vectors == 1) {
        whole_tile();
      } else {
        lang::if_then(is_wide, whole_tile, [&] {
          lang::loop(0, columns, lanes_,
                     [&](const Value& c) { multiply(slab, row, column, c, 1); });
        });
      }
      for_each_output([&](Evaluator& point, const Value& index) {
        tile_.supply(point, {sums_.load(index)});
        store_all({&point, 1}, frame_.fusion.stores);
      });
    });
  }

  /// One word for each lane, along the direction in which the lines are contiguous.
  Value load_words(const Lines& lines, const Slab& slab, Value line, Value word) const {
    const Array& array = lines.factor.array;
    const int word_depth = blocking_.word_depth;
    const Value mask =
        lane_below(lines.run_along_depth ? slab.depth / word_depth - word : lines.count - line);
    (lines.run_along_depth ? word : line) =
        (lines.run_along_depth ? word : line) + lang::lane_index();
    const auto index = [&](const Value& k) {
      return lines.factor.index(lines.first + line, slab.start + k);
    };
    if (word_depth == 1) return lang::cast(array.load(index(word), mask), word_type_);

    const auto bits = [](const Value& half) {
      return lang::cast(lang::bitcast(half, DType::u16), DType::u32);
    };
    const Value k = word * 2;
    if (!lines.run_along_depth)
      return bits(array.load(index(k), mask)) |
             bits(array.load(index(k + 1), mask & (k + 1 < slab.depth))) << 16;
    const std::vector<Value> pair = array.load_vector(index(k), 2, mask);
    const Value unpaired =
        lang::select(slab.depth % 2 == 1, bits(array.load(index(slab.depth - 1))), 0);
    return lang::select(mask, bits(pair[0]) | bits(pair[1]) << 16, unpaired);
  }

  /// Fills `to` as `[line][word]` if `words_are_inner`, and otherwise as `[word][line]`.
  void pack(const Lines& lines, const Slab& slab, const Array& to, int pitch,
            bool words_are_inner) const {
    const Value lane = lang::lane_index();
    const Value outer_count = lines.run_along_depth ? lines.filled : slab.words;
    const Value inner_count = lines.run_along_depth ? slab.words : lines.filled;
    const auto load = [&](const Value& outer, const Value& inner) {
      return lines.run_along_depth
                 ? load_words(lines, slab, lang::min(outer, lines.count - 1), inner)
                 : load_words(lines, slab, inner, lang::min(outer, slab.words - 1));
    };
    const bool transposes = words_are_inner != lines.run_along_depth;
    lang::loop(0, outer_count, transposes ? lanes_ : 1, [&](const Value& outer) {
      lang::loop(0, inner_count, lanes_, [&](const Value& inner) {
        // Steps of depth are then far apart, which the hardware prefetcher does not follow.
        for (int j = 0;
             !lines.run_along_depth && j < (transposes ? lanes_ : 1) * blocking_.word_depth; ++j) {
          lines.factor.array.prefetch(lines.factor.index(
              lines.first + inner, slab.start + (outer + 16) * blocking_.word_depth + j));
        }
        if (!transposes) return to.store(outer * pitch + inner + lane, load(outer, inner));
        std::vector<Value> square(lanes_);
        for (int j = 0; j < lanes_; ++j) square[j] = load(outer + j, inner);
        square = lang::transpose_lanes(square);
        for (int j = 0; j < lanes_; ++j) to.store((inner + j) * pitch + outer + lane, square[j]);
      });
    });
  }

  Value sum_index(const Value& row, const Value& panel_column, const Value& column) const {
    return panel_column * blocking_.most_rows() + row * panel_ + column + lang::lane_index();
  }

  /// Rows past the end repeat the last one, so that the inner loop needs no masks.
  void multiply(const Slab& slab, const Value& row, const Value& panel_column, const Value& column,
                int vectors) const {
    const int rows = blocking_.tile_rows;
    lang::spill_registers();
    std::vector<lang::Variable> sums;
    while (static_cast<int>(sums.size()) < rows * vectors)
      sums.emplace_back(lang::constant(tile_.sum_type, 0));
    lang::loop(0, slab.words, 1, [&](const Value& word) {
      std::vector<Value> b(vectors);
      for (int v = 0; v < vectors; ++v)
        b[v] = packed_b_.load(word * panel_ + column + v * lanes_ + lang::lane_index());
      for (int r = 0; r < rows; ++r) {
        const Value line = lang::min(row + r, rows_ - 1);
        const Value a = blocking_.packs_a
                            ? packed_a_.load(line * a_pitch_ + word)
                            : lang::cast(tile_.a.array.load(tile_.a.index(line, slab.start + word)),
                                         word_type_);
        for (int v = 0; v < vectors; ++v) {
          const lang::Variable& sum = sums[r * vectors + v];
          sum.set(blocking_.word_depth == 2 ? lang::dot_bf16(a, b[v], sum.get())
                                            : lang::fma(a, b[v], sum.get()));
        }
      }
    });
    const auto index = [&](int i) {
      return sum_index(row + i / vectors, panel_column, column + i % vectors * lanes_);
    };
    lang::if_then(slab.start > 0, [&] {
      for (int i = 0; i < std::ssize(sums); ++i) sums[i].set(sums[i].get() + sums_.load(index(i)));
    });
    for (int i = 0; i < std::ssize(sums); ++i) sums_.store(index(i), sums[i].get());
  }

  const Frame& frame_;
  const Product& matmul_;
  const Blocking& blocking_;
  int lanes_;
  int panel_;
  int a_pitch_;
  MatmulTile tile_;
  Value rows_;
  DType word_type_;
  Array packed_a_;
  Array packed_b_;
  Array sums_;
};

Blocking choose_blocking(const Fusion& fusion, const Product& matmul, const ir::Target& target) {
  const int lanes = target.subgroup_size;
  const int sum_bytes = size_of(product_accumulator(matmul.type));
  const Size rows = fusion.shape[fusion.rank() - 2];
  const Size columns = fusion.shape.back();
  // Three quarters of the registers hold sums: 24 of AVX-512's, or 12.
  const int widest = (lanes == 16 ? 4 : 2) * 4 / sum_bytes;
  int vectors = 1;
  while (vectors < widest && columns > Size(vectors) * lanes) vectors *= 2;
  // Read in place, a large transposed A would take a cache line for every step.
  const bool packs_a =
      size_of(matmul.type) < sum_bytes ||
      (!matmul.a.depth_stride.is_literal(1) && rows * matmul.depth > 1 << 16 && columns > 64);
  Blocking blocking{vectors < widest ? 8 : 6, vectors,
                    matmul.type == DType::bf16 && target.has_bf16_dot ? 2 : 1, packs_a};

  // Each block packs for itself, so the product is cut up only as far as the threads need.
  const Size panel = Size(vectors) * lanes;
  const Size threads = target.compute_units;
  const Size tall_tiles = MatmulTile::count(fusion, blocking.most_rows(), panel);
  blocking.columns =
      packs_a ? panel * max(1, min(tall_tiles / (threads * 4), blocking.most_panels())) : panel;
  const Size for_threads = ceil_div(threads, MatmulTile::count(fusion, rows, blocking.columns));
  const Size row_blocks =
      max(ceil_div(rows, blocking.most_rows()), min(for_threads, ceil_div(rows, 16)));
  blocking.rows = round_up(ceil_div(rows, row_blocks), blocking.tile_rows);
  return blocking;
}

}  // namespace

Stage schedule_cpu_matmul(const Fusion& fusion, const Product& matmul, const ir::Target& target) {
  const Blocking blocking = choose_blocking(fusion, matmul, target);
  return {"matmul", fusion, target.subgroup_size,
          MatmulTile::count(fusion, blocking.rows, blocking.columns),
          [=](const Frame& frame, const Value& block) {
            CpuMatmul(frame, matmul, block, blocking).run();
          }};
}

}  // namespace kiln::kernels
