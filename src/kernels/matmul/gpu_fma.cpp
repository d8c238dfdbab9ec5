// A block walks the depth in slabs that it stages in shared memory, loading the next while it
// multiplies this one. A small product has too few tiles to fill the device, so it takes small ones
// and has groups of threads share each slab's depth.
#include <algorithm>
#include <array>

#include "kernels/matmul/engines.hpp"
#include "kernels/matmul/tile.hpp"

namespace kiln::kernels {
namespace {

using lang::Array;
using lang::Value;

/// A thread's sums are squares of this side, each read from shared memory as a vector.
constexpr int quad = 4;

/// The rows or the columns of a tile.
struct Side {
  int length;
  int quads = 1;  ///< Of one thread.

  int span() const { return quad * quads; }
  int threads() const { return length / span(); }
  /// Padded, so that a transposing store spreads over the banks.
  int pitch() const { return length + quad; }
};

struct Tiling {
  Side rows;
  Side columns;
  int depth;

  int groups() const { return gpu_block_threads / (rows.threads() * columns.threads()); }
  int shared_elements() const { return 2 * depth * (rows.pitch() + columns.pitch()); }
};

constexpr std::array<Tiling, 11> tilings{{{{128, 2}, {128, 2}, 16},
                                          {{128, 2}, {64}, 16},
                                          {{64}, {64}, 32},
                                          {{32}, {32}, 64},
                                          {{16}, {16}, 128},
                                          {{32}, {128}, 32},
                                          {{128}, {32}, 32},
                                          {{16}, {64}, 64},
                                          {{64}, {16}, 64},
                                          {{16}, {256}, 16},
                                          {{256}, {16}, 16}}};

/// Roughly, in cycles.
Size cost_of(const Tiling& tiling, const Fusion& fusion, const Product& matmul,
             const ir::Target& target) {
  constexpr int slab_latency = 900;
  const int area = tiling.rows.length * tiling.columns.length;
  // Each 32 products cost a quarter of a cycle, and more for the reads of shared memory that feed
  // them.
  const int reads =
      100 * (tiling.rows.quads + tiling.columns.quads) / (tiling.rows.quads * tiling.columns.quads);
  const int slab = tiling.depth * area / 32 * (250 + reads) / 1000 +
                   tiling.depth * (tiling.rows.length + tiling.columns.length) / 10;
  const int finish = 200 + area * (tiling.groups() + 2) / 24;
  const Size blocks_each = ceil_div(
      MatmulTile::count(fusion, tiling.rows.length, tiling.columns.length), target.compute_units);
  return ceil_div(matmul.depth_of_part(), tiling.depth) * max(blocks_each * slab, slab_latency) +
         blocks_each * finish;
}

Tiling choose_tiling(const Fusion& fusion, const Product& matmul, const ir::Target& target) {
  const int sum_bytes = size_of(product_accumulator(matmul.type));
  // One comparison settles it, so that a plan holds for as long as the winner is the same.
  const auto count = static_cast<int>(tilings.size());
  Size best = INT64_MAX;
  for (int i = sum_bytes == 8 ? 2 : 0; i < count; ++i)
    best = min(best, cost_of(tilings.at(i), fusion, matmul, target) * count + i);
  Tiling tiling = tilings.at((best % count).pin());
  while (tiling.shared_elements() * sum_bytes > std::min(target.shared_memory_bytes, 48 << 10))
    tiling.depth /= 2;
  return tiling;
}

/// Moves one factor's slabs from device memory, through registers, to `shared[half][k][line]`.
class SlabLoader {
 public:
  SlabLoader(const MatmulTile& tile, const MatmulTile::Factor& factor, Side side, int depth,
             bool runs_along_depth, int width)
      : tile_(tile),
        factor_(factor),
        side_(side),
        depth_(depth),
        runs_along_depth_(runs_along_depth),
        width_(width),
        shared_(Array::shared(tile.sum_type, 2 * depth * side.pitch())) {
    for (const Value& value : fetch(lang::cast(0, tile.depth.type()))) held_.emplace_back(value);
  }

  std::vector<Value> fetch(const Value& start) const {
    std::vector<Value> values;
    for (int item = 0; item < items(); ++item) {
      const auto [line, k] = place(item);
      const Value exists = (line < factor_.lines) & (k < lang::min(tile_.depth - start, depth_));
      std::ranges::copy(factor_.array.load_vector(
                            factor_.index(line, k) + start * factor_.depth_stride, width_, exists),
                        std::back_inserter(values));
    }
    return values;
  }

  void hold(const std::vector<Value>& fetched) const {
    for (std::size_t i = 0; i < fetched.size(); ++i) held_[i].set(fetched[i]);
  }

  void publish(const Value& half) const {
    auto next = held_.begin();
    for (int item = 0; item < items(); ++item) {
      const auto [line, k] = place(item);
      const Value index = (half * depth_ + k) * side_.pitch() + line;
      const Value exists =
          side_.length * depth_ < gpu_block_threads * width_ ? k < depth_ : Value(true);
      std::vector<Value> values(width_);
      for (Value& value : values) value = lang::cast((next++)->get(), tile_.sum_type);
      if (!runs_along_depth_) shared_.store_vector(index, values, exists);
      for (int i = 0; runs_along_depth_ && i < width_; ++i)
        shared_.store(index + i * side_.pitch(), values[i], exists);
    }
  }

  /// The lines of the thread at `position`, at depth `first_k + k` of the slab.
  std::vector<Value> read(const Value& half, const Value& first_k, int k,
                          const Value& position) const {
    const Value start = (half * depth_ + first_k) * side_.pitch() + position * quad;
    const int width = 16 / size_of(tile_.sum_type);
    std::vector<Value> values;
    for (int i = 0; i < side_.span(); i += width) {
      const int line = i / quad * (side_.length / side_.quads) + i % quad;
      std::ranges::copy(shared_.load_vector(start + (k * side_.pitch() + line), width),
                        std::back_inserter(values));
    }
    return values;
  }

 private:
  int items() const { return ceil_div(side_.length * depth_, gpu_block_threads * width_); }

  /// The line and the depth of one of this thread's vectors.
  std::pair<Value, Value> place(int item) const {
    const Value thread = lang::thread_index();
    if (!runs_along_depth_) {
      const int across = side_.length / width_;
      return {thread % across * width_, thread / across + item * (gpu_block_threads / across)};
    }
    // Neighbours read 8 adjacent elements of a line, a whole sector, and then move to the next
    // line.
    constexpr int sector = 8;
    const int neighbours = sector / width_;
    const int first = item * (gpu_block_threads / neighbours);
    const Value slot = thread / neighbours;
    return {slot % side_.length + first % side_.length,
            (slot / side_.length + first / side_.length) * sector + thread % neighbours * width_};
  }

  const MatmulTile& tile_;
  const MatmulTile::Factor& factor_;
  Side side_;
  int depth_;
  bool runs_along_depth_;
  int width_;
  Array shared_;
  std::vector<lang::Variable> held_;
};

class GpuMatmul {
 public:
  GpuMatmul(const Frame& frame, const Product& matmul, const Value& block, const Tiling& tiling)
      : frame_(frame),
        matmul_(matmul),
        tiling_(tiling),
        tile_(frame, matmul, block, tiling.rows.length, tiling.columns.length,
              tiling.rows.quads > 1 ? 16 : 1),
        row_(lang::thread_index() / tiling.columns.threads() % tiling.rows.threads()),
        column_(lang::thread_index() % tiling.columns.threads()),
        group_(lang::thread_index() / (tiling.rows.threads() * tiling.columns.threads())) {
    for (int i = 0; i < tiling.rows.span() * tiling.columns.span(); ++i)
      sums_.emplace_back(lang::constant(tile_.sum_type, 0));
  }

  void run() const {
    // Two blocks hide each other's barriers.
    if (tiling_.rows.quads > 1) lang::Builder::current().kernel().resident_blocks = 2;
    lang::shared_scope([&] { multiply(); });
    for (int band = 0; band < tiling_.rows.quads; ++band) lang::shared_scope([&] { finish(band); });
  }

 private:
  SlabLoader loader(const Product::Factor& source, const MatmulTile::Factor& factor, Side side,
                    int axis) const {
    const bool runs_along_depth = source.depth_stride.is_literal(1);
    const int width = std::min(quad, 16 / size_of(tile_.sum_type));
    Layout others = source.layout;
    if (!runs_along_depth) others.strides[axis] = source.depth_stride;
    const bool is_vectorizable =
        (runs_along_depth || source.layout.strides[axis].is_literal(1)) &&
        is_aligned(others, -1, width) &&
        (runs_along_depth ? matmul_.depth : frame_.fusion.shape[axis]) % width == 0;
    return {tile_, factor, side, tiling_.depth, runs_along_depth, is_vectorizable ? width : 1};
  }

  void multiply() const {
    const SlabLoader a = loader(matmul_.a, tile_.a, tiling_.rows, frame_.fusion.rank() - 2);
    const SlabLoader b = loader(matmul_.b, tile_.b, tiling_.columns, frame_.fusion.rank() - 1);
    lang::loop(0, tile_.depth, tiling_.depth, [&](const Value& start) {
      const Value half =
          lang::cast(divide(start, frame_.size(tiling_.depth)).first & 1, DType::i32);
      a.publish(half);
      b.publish(half);
      // Before the barrier, which keeps the compiler from putting the loads off until they are
      // needed.
      const std::vector<Value> next_a = a.fetch(start + tiling_.depth);
      const std::vector<Value> next_b = b.fetch(start + tiling_.depth);
      lang::barrier();
      // Each group takes adjacent steps, so that neighbouring terms still cancel as in one running
      // sum.
      const int steps = tiling_.depth / tiling_.groups();
      for (int k = 0; k < steps; ++k) {
        const std::vector<Value> left = a.read(half, group_ * steps, k, row_);
        const std::vector<Value> right = b.read(half, group_ * steps, k, column_);
        for (std::size_t i = 0; i < sums_.size(); ++i)
          sums_[i].set(lang::fma(left[i / right.size()], right[i % right.size()], sums_[i].get()));
      }
      a.hold(next_a);
      b.hold(next_b);
    });
  }

  /// Passes a band of rows through shared memory, which adds up the groups and lets the epilogue
  /// run along rows.
  void finish(int band) const {
    const int rows = tiling_.rows.length / tiling_.rows.quads;
    const int columns = tiling_.columns.length;
    const int span = tiling_.columns.span();
    const int most_width = 16 / size_of(tile_.sum_type);
    const Array partials = Array::shared(tile_.sum_type, tiling_.groups() * rows * columns);
    lang::barrier();
    for (int r = 0; r < quad; ++r) {
      for (int c = 0; c < span; c += most_width) {
        std::vector<Value> values(most_width);
        for (int i = 0; i < most_width; ++i)
          values[i] = sums_[(band * quad + r) * span + c + i].get();
        partials.store_vector((group_ * rows + row_ * quad + r) * columns +
                                  c / quad * (columns / tiling_.columns.quads) + column_ * quad +
                                  c % quad,
                              values);
      }
    }
    lang::barrier();
    const int each = rows * columns / gpu_block_threads;
    const int width =
        each < 16 ? 1
                  : std::min(vector_width(frame_.fusion, frame_.fusion.rank() - 1, lang::target()),
                             most_width);
    const int unroll = std::min(each / width, width == 1 ? 4 : 2);
    lang::loop(0, rows * columns, unroll * width * gpu_block_threads, [&](const Value& first) {
      std::vector<Evaluator> points;
      for (int i = 0; i < unroll; ++i) {
        const Value index = first + (i * gpu_block_threads + lang::thread_index()) * width;
        const auto [row_in_band, column] = divide(index, columns);
        const Value row = band * rows + row_in_band;
        Elements sums = partials.load_vector(index, width);
        for (int group = 1; group < tiling_.groups(); ++group) {
          std::ranges::transform(sums, partials.load_vector(index + group * rows * columns, width),
                                 sums.begin(), std::plus<>());
        }
        tile_.supply(points.emplace_back(tile_.at(row, column, tile_.contains(row, column), width)),
                     sums);
      }
      store_all(points, frame_.fusion.stores);
    });
  }

  const Frame& frame_;
  const Product& matmul_;
  const Tiling& tiling_;
  MatmulTile tile_;
  Value row_;
  Value column_;
  Value group_;
  std::vector<lang::Variable> sums_;
};

}  // namespace

Stage schedule_fma_matmul(const Fusion& fusion, const Product& matmul, const ir::Target& target) {
  const Tiling tiling = choose_tiling(fusion, matmul, target);
  return {"matmul", fusion, gpu_block_threads,
          MatmulTile::count(fusion, tiling.rows.length, tiling.columns.length),
          [=](const Frame& frame, const Value& block) {
            GpuMatmul(frame, matmul, block, tiling).run();
          }};
}

}  // namespace kiln::kernels
