// A block computes 128 x 128 sums, as 4 x 2 subgroups of 32 x 64. All its threads copy slabs of the
// pieces into a ring in shared memory, several slabs ahead of the one being multiplied.
#include <algorithm>

#include "kernels/matmul/engines.hpp"
#include "kernels/matmul/fragment_sums.hpp"
#include "lang/ptx.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;

constexpr int side = 128;
constexpr int slab_depth = 32;
constexpr int slab_bytes = side * slab_depth * 2;
constexpr int subgroup_rows = 32;
constexpr int subgroup_columns = 64;
/// Copies and fragment rows both move 8 elements: 16 bytes.
constexpr int chunk = 8;

/// One factor's slabs. In shared memory they keep the order that they have in device memory.
class Slabs {
 public:
  Slabs(const Frame& frame, const TensorCoreProduct& product, const MatmulTile& tile, int which)
      : tile_(tile),
        factor_(which == 0 ? tile.a : tile.b),
        is_a_(which == 0),
        runs_along_depth_(product.runs_along_depth(which)),
        chunks_in_row_((runs_along_depth_ ? slab_depth : side) / chunk),
        piece_stride_(frame.arguments.size(product.piece_strides[which], DType::i64)) {}

  void start_copy(const Value& slab, const Value& first_k, int piece) const {
    for (int first = 0; first < slab_bytes / 16; first += gpu_block_threads) {
      const Value row = lang::thread_index() / chunks_in_row_ + first / chunks_in_row_;
      const Value position = lang::thread_index() % chunks_in_row_;
      const Value line = runs_along_depth_ ? row : position * chunk;
      const Value k = first_k + (runs_along_depth_ ? position * chunk : row);
      const Value exists = (line < factor_.lines) & (k < tile_.depth);
      const Value count =
          lang::min(runs_along_depth_ ? tile_.depth - k : factor_.lines - line, chunk);
      const Value index = lang::select(exists, factor_.index(line, k), 0) + piece * piece_stride_;
      lang::copy_async(address(slab, row, position), lang::address_of(factor_.array, index),
                       lang::select(exists, count * 2, 0));
    }
  }

  /// 16 lines by 16 steps of depth: one fragment of A, or two of B.
  std::vector<Value> load(const Value& slab, const Value& first_line, int first_k) const {
    const Value lane = lang::lane_index();
    const Value line = first_line + (is_a_ ? lane / 8 % 2 : lane / 16) * 8;
    const Value k = first_k + (is_a_ ? lane / 16 : lane / 8 % 2) * 8;
    return lang::load_fragments(runs_along_depth_ ? address(slab, line + lane % 8, k / chunk)
                                                  : address(slab, k + lane % 8, line / chunk),
                                !runs_along_depth_);
  }

 private:
  /// Chunks are permuted within their row, so that eight rows of a fragment are in different banks.
  Value address(const Value& slab, const Value& row, const Value& position) const {
    const Value twist = runs_along_depth_ ? row / 2 % 4 : row % 8;
    return slab + lang::cast((row * chunks_in_row_ + (position ^ twist)) * 16, DType::u32);
  }

  const MatmulTile& tile_;
  const MatmulTile::Factor& factor_;
  bool is_a_;
  bool runs_along_depth_;
  int chunks_in_row_;
  Value piece_stride_;
};

class MmaSyncBlock {
 public:
  MmaSyncBlock(const Frame& frame, const TensorCoreProduct& product, const Value& block)
      : frame_(frame),
        product_(product),
        tile_(frame, product.matmul, block, side, side, 16),
        a_(frame, product, tile_, 0),
        b_(frame, product, tile_, 1),
        row_(lang::subgroup_index() / 2 * subgroup_rows),
        column_(lang::subgroup_index() % 2 * subgroup_columns),
        sums_(subgroup_rows * subgroup_columns / 32, product.evidence.has_value()) {}

  void run() const {
    // Without f32's extra sums, two blocks fit and hide each other's barriers.
    lang::Builder::current().kernel().resident_blocks = product_.evidence ? 1 : 2;
    const Value scheme = product_.decide(frame_);
    lang::if_then(scheme != static_cast<int>(Scheme::fma), [&] {
      product_.dispatch(scheme, [&](DType type, Corrections corrections) {
        lang::shared_scope([&] { multiply(type, corrections); });
      });
      lang::wait_for_copies(0);
      lang::barrier();
      FragmentEpilogue(gpu_block_threads / 32)
          .run(frame_, product_, tile_, scheme, sums_.total, row_, column_, subgroup_columns);
    });
  }

 private:
  void multiply(DType type, Corrections corrections) const {
    const int pieces = pieces_in(corrections);
    // 96 KiB at most, which every chip from sm_80 on has.
    const int stages = std::min(6 / pieces, 4);
    const Value ring =
        lang::address_of(lang::Array::shared(DType::u8, stages * pieces * 2 * slab_bytes, 128), 0);
    const auto slab = [&](const Value& step, int piece, int which) {
      return ring + lang::cast(lang::cast(step, DType::i32) % stages * (pieces * 2 * slab_bytes) +
                                   (piece * 2 + which) * slab_bytes,
                               DType::u32);
    };
    const auto start_copies = [&](const Value& step) {
      for (int piece = 0; piece < pieces; ++piece) {
        a_.start_copy(slab(step, piece, 0), step * slab_depth, piece);
        b_.start_copy(slab(step, piece, 1), step * slab_depth, piece);
      }
      lang::commit_copies();
    };
    for (int step = 0; step < stages - 1; ++step) start_copies(frame_.size(step));
    const Value steps = (tile_.depth + (slab_depth - 1)) / slab_depth;
    lang::loop(0, steps, 1, [&](const Value& step) {
      lang::wait_for_copies(stages - 2);
      lang::barrier();
      start_copies(step + (stages - 1));
      for (int k = 0; k < slab_depth; k += 16) {
        const auto add = [&](std::span<const lang::Variable> sums, int a, int b) {
          multiply_slabs(sums, slab(step, a, 0), slab(step, b, 1), k, type);
        };
        add(corrections.empty() ? sums_.total : sums_.slab, 0, 0);
        for (const auto& [a, b] : corrections) add(sums_.corrections, a, b);
      }
      if (corrections.empty()) return;
      const auto ends = [&](int depth) {
        return ((step + 1) % (depth / slab_depth) == 0) | (step + 1 == steps);
      };
      lang::if_then(ends(64), [&] {
        sums_.promote_slab();
        for (const lang::Variable& sum : sums_.slab) sum.set(0);
      });
      lang::if_then(ends(FragmentSums::correction_depth), [&] { sums_.promote_corrections(type); });
    });
  }

  void multiply_slabs(std::span<const lang::Variable> sums, const Value& a_slab,
                      const Value& b_slab, int k, DType type) const {
    const std::array a{a_.load(a_slab, row_, k), a_.load(a_slab, row_ + 16, k)};
    for (std::size_t column = 0; column < subgroup_columns; column += 16) {
      const std::vector<Value> b = b_.load(b_slab, column_ + column, k);
      for (std::size_t i = 0; i < 4; ++i) {
        const std::size_t fragment = (i / 2 * subgroup_columns + column) / 8 + i % 2;
        lang::multiply_fragments(sums.subspan(4 * fragment, 4), a.at(i / 2),
                                 std::span(b).subspan(i % 2 * 2, 2), type);
      }
    }
  }

  const Frame& frame_;
  const TensorCoreProduct& product_;
  MatmulTile tile_;
  Slabs a_;
  Slabs b_;
  Value row_;
  Value column_;
  FragmentSums sums_;
};

}  // namespace

Stage schedule_mma_sync_matmul(const TensorCoreProduct& product) {
  Stage stage{
      "mma_sync", product.fusion, gpu_block_threads, MatmulTile::count(product.fusion, side, side),
      [=](const Frame& frame, const Value& block) { MmaSyncBlock(frame, product, block).run(); }};
  stage.company = Stage::Company::never;
  return stage;
}

}  // namespace kiln::kernels
