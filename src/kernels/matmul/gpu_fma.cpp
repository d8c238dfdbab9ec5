// A block walks k in slabs that it stages in shared memory, loading the next into registers while
// it multiplies this one. A small product has too few tiles to fill the device, so it takes small
// ones and has groups of threads share each slab's depth.
#include <array>

#include "kernels/matmul/engines.hpp"
#include "kernels/matmul/tile.hpp"

namespace kiln::kernels {
namespace {

using lang::Array;
using lang::Value;
using lang::Var;

/// A thread's sums are squares of this side, each read from shared memory as a vector.
constexpr int quad = 4;

struct Tiling {
  int side;
  int depth;
  int quads;  ///< Of one thread, along each side.

  int threads_across() const { return side / (quad * quads); }
  int groups() const { return gpu_block_threads / (threads_across() * threads_across()); }
  /// Padded, so that a transposing store spreads over the banks.
  int pitch() const { return side + quad; }
};

Tiling choose_tiling(const Fusion& fusion, DType sum_type, const ir::Target& target) {
  static constexpr std::array<Tiling, 4> tilings{
      {{128, 16, 2}, {64, 16, 1}, {32, 64, 1}, {16, 128, 1}}};
  const bool is_wide = size_of(sum_type) == 8;
  const Size narrowest = min(fusion.shape[fusion.rank() - 2], fusion.shape.back());
  const auto* fit = std::find_if(tilings.begin() + (is_wide ? 1 : 0), tilings.end() - 1,
                                 [&](const Tiling& tiling) {
                                   return MatmulTile::count(fusion, tiling.side, tiling.side) * 4 >=
                                              Size(target.compute_units) * 3 &&
                                          narrowest * 2 > tiling.side;
                                 });
  return {fit->side, is_wide ? fit->depth / 2 : fit->depth, fit->quads};
}

/// Moves one factor's slab from device memory, through registers, to `shared[k][line]`.
class SlabLoader {
 public:
  SlabLoader(const MatmulTile& tile, const MatmulTile::Factor& factor, const Tiling& tiling,
             bool runs_along_depth, int width)
      : tile_(tile),
        factor_(factor),
        tiling_(tiling),
        runs_along_depth_(runs_along_depth),
        width_(width),
        shared_(Array::shared(tile.sum_type, tiling.depth * tiling.pitch())) {
    for (const Value& value : fetch(lang::cast(0, tile.depth.type()))) held_.emplace_back(value);
  }

  std::vector<Value> fetch(const Value& start) const {
    std::vector<Value> values;
    for (int item = 0; item < items(); ++item) {
      const auto [line, k] = place(item);
      const Value exists = (line < factor_.lines) & (start + k < tile_.depth);
      for (const Value& value :
           factor_.array.load_vector(factor_.index(line, start + k), width_, exists))
        values.push_back(value);
    }
    return values;
  }

  void hold(const std::vector<Value>& values) const {
    for (std::size_t i = 0; i < values.size(); ++i) held_[i].set(values[i]);
  }

  void publish() const {
    auto held = held_.begin();
    for (int item = 0; item < items(); ++item) {
      const auto [line, k] = place(item);
      std::vector<Value> values(width_);
      for (Value& value : values) value = lang::cast((held++)->get(), tile_.sum_type);
      if (!runs_along_depth_) shared_.store_vector(k * tiling_.pitch() + line, values);
      for (int i = 0; runs_along_depth_ && i < width_; ++i)
        shared_.store((k + i) * tiling_.pitch() + line, values[i]);
    }
  }

  /// The lines of the thread at `position`, at depth `k` of the slab.
  std::vector<Value> read(const Value& k, const Value& position) const {
    const int width = 16 / size_of(tile_.sum_type);
    std::vector<Value> values;
    for (int i = 0; i < quad * tiling_.quads; i += width) {
      const int line = i / quad * (tiling_.side / tiling_.quads) + i % quad;
      for (const Value& value :
           shared_.load_vector(k * tiling_.pitch() + position * quad + line, width))
        values.push_back(value);
    }
    return values;
  }

 private:
  int items() const { return tiling_.side * tiling_.depth / (gpu_block_threads * width_); }

  /// The line and the depth of one of this thread's vectors.
  std::pair<Value, Value> place(int item) const {
    const Value thread = lang::thread_index();
    if (!runs_along_depth_) {
      const int across = tiling_.side / width_;
      return {thread % across * width_, thread / across + item * (gpu_block_threads / across)};
    }
    // Neighbours read 8 adjacent elements of a line, a whole sector, and then move to the next
    // line.
    constexpr int sector = 8;
    const int neighbours = sector / width_;
    const int lines_at_once = gpu_block_threads / neighbours;
    const int first = item * lines_at_once;
    const Value slot = thread / neighbours;
    return {slot % tiling_.side + first % tiling_.side,
            (slot / tiling_.side + first / tiling_.side) * sector + thread % neighbours * width_};
  }

  const MatmulTile& tile_;
  const MatmulTile::Factor& factor_;
  const Tiling& tiling_;
  bool runs_along_depth_;
  int width_;
  Array shared_;
  std::vector<Var> held_;
};

class GpuMatmul {
 public:
  GpuMatmul(const Frame& frame, const Product& matmul, const Value& block, const Tiling& tiling)
      : frame_(frame),
        matmul_(matmul),
        tiling_(tiling),
        tile_(frame, matmul, block, tiling.side, tiling.side, tiling.side >= 64 ? 16 : 1),
        span_(quad * tiling.quads) {
    const int across = tiling.threads_across();
    column_ = lang::thread_index() % across;
    row_ = lang::thread_index() / across % across;
    group_ = lang::thread_index() / (across * across);
    for (int i = 0; i < span_ * span_; ++i) sums_.emplace_back(lang::constant(tile_.sum_type, 0));
  }

  void run() const {
    lang::shared_scope([&] { multiply(); });
    for (int half = 0; half < tiling_.quads; ++half) lang::shared_scope([&] { finish(half); });
  }

 private:
  SlabLoader loader(const Product::Factor& source, const MatmulTile::Factor& factor,
                    int axis) const {
    const bool runs_along_depth = source.depth_stride.is_literal(1);
    const int width = std::min(quad, 16 / size_of(tile_.sum_type));
    Layout others = source.layout;
    if (!runs_along_depth) others.strides[axis] = source.depth_stride;
    const bool is_vectorizable =
        (runs_along_depth || source.layout.strides[axis].is_literal(1)) &&
        is_aligned(others, -1, width) &&
        (runs_along_depth ? matmul_.depth : frame_.fusion.shape[axis]) % width == 0;
    return {tile_, factor, tiling_, runs_along_depth, is_vectorizable ? width : 1};
  }

  void multiply() const {
    const SlabLoader a = loader(matmul_.a, tile_.a, frame_.fusion.rank() - 2);
    const SlabLoader b = loader(matmul_.b, tile_.b, frame_.fusion.rank() - 1);
    const auto step = [&](int k) {
      const std::vector<Value> left = a.read(k * tiling_.groups() + group_, row_);
      const std::vector<Value> right = b.read(k * tiling_.groups() + group_, column_);
      for (int i = 0; i < span_ * span_; ++i)
        sums_[i].set(lang::fma(left[i / span_], right[i % span_], sums_[i].get()));
    };
    lang::loop(0, tile_.depth, tiling_.depth, [&](const Value& start) {
      a.publish();
      b.publish();
      const std::vector<Value> next_a = a.fetch(start + tiling_.depth);
      const std::vector<Value> next_b = b.fetch(start + tiling_.depth);
      lang::barrier();
      for (int k = 0; k < tiling_.depth / tiling_.groups(); ++k) step(k);
      a.hold(next_a);
      b.hold(next_b);
      lang::barrier();
    });
  }

  /// Passes a band of rows through shared memory, which adds up the groups and lets the epilogue
  /// run along rows.
  void finish(int band) const {
    const int side = tiling_.side;
    const int rows = side / tiling_.quads;
    const int width = 16 / size_of(tile_.sum_type);
    const Array partials = Array::shared(tile_.sum_type, tiling_.groups() * rows * side);
    if (band > 0) lang::barrier();
    for (int r = 0; r < quad; ++r) {
      for (int c = 0; c < span_; c += width) {
        std::vector<Value> values(width);
        for (int i = 0; i < width; ++i) values[i] = sums_[(band * quad + r) * span_ + c + i].get();
        partials.store_vector(
            (group_ * rows + row_ * quad + r) * side + c / quad * rows + column_ * quad + c % quad,
            values);
      }
    }
    lang::barrier();
    const int unroll = std::min(rows * side / gpu_block_threads, 4);
    lang::loop(0, rows * side, unroll * gpu_block_threads, [&](const Value& first) {
      std::vector<Evaluator> points;
      for (int i = 0; i < unroll; ++i) {
        const Value index = first + i * gpu_block_threads + lang::thread_index();
        const auto [row_in_band, column] = divide(index, side);
        const Value row = band * rows + row_in_band;
        Value sum = partials.load(index);
        for (int group = 1; group < tiling_.groups(); ++group)
          sum = sum + partials.load(index + group * rows * side);
        tile_.supply(points.emplace_back(tile_.at(row, column, tile_.contains(row, column))),
                     {sum});
      }
      store_all(points, frame_.fusion.stores);
    });
  }

  const Frame& frame_;
  const Product& matmul_;
  const Tiling& tiling_;
  MatmulTile tile_;
  int span_;  ///< The side of one thread's sums.
  Value row_;
  Value column_;
  Value group_;
  std::vector<Var> sums_;
};

}  // namespace

Stage schedule_fma_matmul(const Fusion& fusion, const Product& matmul, const ir::Target& target) {
  const Tiling tiling = choose_tiling(fusion, product_accumulator(matmul.type), target);
  return {"matmul", fusion, gpu_block_threads, MatmulTile::count(fusion, tiling.side, tiling.side),
          [=](const Frame& frame, const Value& block) {
            GpuMatmul(frame, matmul, block, tiling).run();
          }};
}

}  // namespace kiln::kernels
