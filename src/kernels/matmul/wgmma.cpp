// One block on each multiprocessor goes from tile to tile. One of its threads has the copy engine
// fill a ring of slots in shared memory, and two warpgroups multiply 64 rows each out of it. A slot
// holds a slab of one piece of A and of B. The two blocks of a cluster share their slabs of B.
#include <algorithm>

#include "kernels/matmul/engines.hpp"
#include "kernels/matmul/fragment_sums.hpp"
#include "lang/hopper.hpp"
#include "lang/subgroup.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;

constexpr int box = ir::TensorMap::box;
constexpr int box_bytes = box * box * 2;
constexpr int multipliers = 2;
constexpr int block_rows = multipliers * box;
constexpr int ring_bytes = 192 << 10;

struct Tiling {
  int columns;
  int cluster;
  Size tiles;
  Size clusters;

  int column_boxes() const { return ceil_div(columns, box); }
  int slot_bytes() const { return (multipliers + column_boxes()) * box_bytes; }
  int slots() const { return ring_bytes / slot_bytes(); }
};

/// A thread's place in the ring. Producer and multipliers each have their own.
class Cursor {
 public:
  explicit Cursor(int slots) : slots_(slots), slot_(0), phase_(0) {}

  /// The slot and its phase; moves on to the next.
  std::pair<Value, Value> take() const {
    const Value slot = slot_.get();
    const Value phase = phase_.get();
    const Value wraps = slot == slots_ - 1;
    slot_.set(lang::select(wraps, 0, slot + 1));
    phase_.set(lang::select(wraps, phase ^ 1, phase));
    return {slot, phase};
  }

  /// The slot that was taken `count` takes ago.
  Value earlier(int count) const {
    return slot_.get() + lang::select(slot_.get() < count, slots_ - count, -count);
  }

 private:
  int slots_;
  lang::Variable slot_;
  lang::Variable phase_;
};

class WgmmaBlock {
 public:
  WgmmaBlock(const Frame& frame, const TensorCoreProduct& product, const Tiling& tiling,
             const Value& block)
      : frame_(frame),
        product_(product),
        tiling_(tiling),
        block_(block),
        rank_(lang::cast(block, DType::i32) % tiling.cluster),
        warpgroup_(lang::shuffle(lang::thread_index() / lang::warpgroup_threads, 0)),
        scheme_(product.decide(frame)),
        ring_(lang::address_of(lang::Array::shared(DType::u8, ring_bytes, 1024), 0)),
        filled_(tiling.slots()),
        emptied_(tiling.slots()),
        epilogue_(4 * multipliers) {}

  void run() const {
    lang::use_clusters(tiling_.cluster);
    lang::if_then(lang::thread_index() == 0, [&] {
      filled_.initialize(1);
      emptied_.initialize(multipliers * tiling_.cluster);
    });
    lang::cluster_barrier();
    lang::if_then(
        warpgroup_ == multipliers, [&] { produce(); }, [&] { consume(); });
  }

 private:
  void for_each_tile(const std::function<void(const MatmulTile&)>& visit) const {
    const Value tiles =
        lang::select(scheme_ == static_cast<int>(Scheme::fma), 0, frame_.size(tiling_.tiles));
    lang::loop(block_ / tiling_.cluster, tiles, frame_.size(tiling_.clusters),
               [&](const Value& tile) {
                 visit(MatmulTile(frame_, product_.matmul, tile, Size(block_rows) * tiling_.cluster,
                                  tiling_.columns, 16 / tiling_.cluster));
               });
  }

  Value box_address(const Value& slot, const Value& box_number) const {
    return ring_ + lang::cast(slot * tiling_.slot_bytes() + box_number * box_bytes, DType::u32);
  }

  lang::TensorMap map_of(int side) const {
    const Product::Factor& factor = product_.factor(side);
    const int axis = product_.line_axis(side);
    Size last_start = product_.piece_strides[side] * (product_.most_pieces() - 1);
    for (int batch = 0; batch < frame_.fusion.rank() - 2; ++batch)
      last_start = last_start + factor.layout.strides[batch] * (frame_.fusion.shape[batch] - 1);
    Size row_length = product_.matmul.depth;
    Size rows = frame_.fusion.shape[axis];
    if (!product_.runs_along_depth(side)) std::swap(row_length, rows);
    Arguments& arguments = frame_.arguments;
    return {arguments.buffer(factor.buffer, product_.matmul.type, factor.layout.offset),
            arguments.parameter(row_length), arguments.parameter(rows),
            arguments.parameter(product_.runs_along_depth(side) ? factor.layout.strides[axis]
                                                                : factor.depth_stride),
            arguments.parameter(last_start / ir::TensorMap::step + 1)};
  }

  void produce() const {
    lang::set_warpgroup_registers(40, false);
    const std::array maps{map_of(0), map_of(1)};
    lang::if_then(lang::thread_index() == multipliers * lang::warpgroup_threads, [&] {
      const Cursor cursor(tiling_.slots());
      for_each_tile([&](const MatmulTile& tile) {
        product_.dispatch(scheme_, [&](DType, Corrections corrections) {
          lang::loop(tile.first_depth, tile.first_depth + tile.depth, box, [&](const Value& k) {
            for (int piece = 0; piece < pieces_in(corrections); ++piece)
              fill_slot(cursor, maps, tile, k, piece);
          });
        });
      });
      // The other block's multipliers still arrive here, so this block must outlive their work.
      for (int i = 0; tiling_.cluster > 1 && i < tiling_.slots(); ++i) {
        const auto [slot, phase] = cursor.take();
        emptied_[slot].wait(phase ^ 1);
      }
    });
  }

  void fill_slot(const Cursor& cursor, const std::array<lang::TensorMap, 2>& maps,
                 const MatmulTile& tile, const Value& k, int piece) const {
    const auto [slot, phase] = cursor.take();
    emptied_[slot].wait(phase ^ 1);
    filled_[slot].arrive_expecting(tiling_.slot_bytes());
    const auto copy = [&, slot = slot](int side, const Value& box_in_factor,
                                       const Value& box_in_slot) {
      const MatmulTile::Factor& factor = side == 0 ? tile.a : tile.b;
      const Value line = factor.first_line + box_in_factor * box;
      const Value step = factor.matrix / ir::TensorMap::step +
                         frame_.size(product_.piece_strides[side] * piece / ir::TensorMap::step);
      const bool along_depth = product_.runs_along_depth(side);
      maps.at(side).copy_box(box_address(slot, box_in_slot), along_depth ? k : line,
                             along_depth ? line : k, step, filled_[slot].address(),
                             side == 1 && tiling_.cluster > 1);
    };
    for (int i = 0; i < multipliers; ++i) copy(0, rank_ * multipliers + i, i);
    for (int i = 0; i < tiling_.column_boxes(); i += tiling_.cluster) {
      const auto copy_of_b = [&] { copy(1, rank_ + i, multipliers + rank_ + i); };
      i + tiling_.cluster <= tiling_.column_boxes() ? copy_of_b()
                                                    : lang::if_then(rank_ == 0, copy_of_b);
    }
  }

  void consume() const {
    lang::set_warpgroup_registers(232, true);
    const Cursor cursor(tiling_.slots());
    for_each_tile([&](const MatmulTile& tile) {
      const FragmentSums sums(tiling_.columns / 2, product_.evidence.has_value());
      product_.dispatch(scheme_, [&](DType type, Corrections corrections) {
        if (corrections.empty()) return multiply(cursor, tile, sums, type);
        lang::loop(0, tile.depth, FragmentSums::correction_depth, [&](const Value& k) {
          multiply_pieces(cursor, lang::min(tile.depth - k, FragmentSums::correction_depth), sums,
                          type, corrections);
        });
      });
      epilogue_.run(frame_, product_, tile, scheme_, sums.total,
                    rank_ * block_rows + lang::subgroup_index() * 16, 0, tiling_.columns);
    });
  }

  Value take_filled(const Cursor& cursor) const {
    const auto [slot, phase] = cursor.take();
    filled_[slot].wait(phase);
    return slot;
  }

  /// Gives back `count` slots, of which the first was taken `age` takes ago.
  void release(const Cursor& cursor, int age, int count, const Value& condition = true) const {
    const Value thread = lang::thread_index() % lang::warpgroup_threads;
    lang::if_then(condition & (thread < tiling_.cluster), [&] {
      for (int i = 0; i < count; ++i) emptied_[cursor.earlier(age - i)].arrive_in(thread);
    });
  }

  void start_slab(std::span<const lang::Variable> sums, const Value& a_slot, const Value& b_slot,
                  DType type, bool accumulates) const {
    for (int k = 0; k < box; k += 16) {
      lang::start_warpgroup_product(
          sums, {box_address(a_slot, warpgroup_), product_.runs_along_depth(0), k},
          {box_address(b_slot, multipliers), product_.runs_along_depth(1), k}, type,
          accumulates || k > 0);
    }
  }

  void multiply(const Cursor& cursor, const MatmulTile& tile, const FragmentSums& sums,
                DType type) const {
    lang::loop(0, tile.depth, box, [&](const Value& k) {
      const Value slot = take_filled(cursor);
      lang::fence_warpgroup_sums();
      start_slab(sums.total, slot, slot, type, true);
      lang::commit_warpgroup_products();
      lang::wait_for_warpgroup_products(1);
      release(cursor, 2, 1, k > 0);
    });
    lang::wait_for_warpgroup_products(0, sums.total);
    release(cursor, 1, 1);
  }

  /// The corrections of a slab keep the tensor cores busy while its main product is promoted.
  void multiply_pieces(const Cursor& cursor, const Value& depth, const FragmentSums& sums,
                       DType type, Corrections corrections) const {
    const int pieces = pieces_in(corrections);
    lang::loop(0, depth, box, [&](const Value& k) {
      std::vector<Value> slots{take_filled(cursor)};
      lang::fence_warpgroup_sums();
      start_slab(sums.slab, slots[0], slots[0], type, false);
      lang::commit_warpgroup_products();
      lang::wait_for_warpgroup_products(1);
      release(cursor, pieces + 1, pieces, k > 0);
      while (std::ssize(slots) < pieces) slots.push_back(take_filled(cursor));
      lang::fence_warpgroup_sums();
      for (const auto& [a, b] : corrections)
        start_slab(sums.corrections, slots[a], slots[b], type, true);
      lang::commit_warpgroup_products();
      lang::wait_for_warpgroup_products(1, sums.slab);
      sums.promote_slab();
    });
    lang::wait_for_warpgroup_products(0, sums.corrections);
    release(cursor, pieces, pieces);
    sums.promote_corrections(type);
  }

  const Frame& frame_;
  const TensorCoreProduct& product_;
  const Tiling& tiling_;
  Value block_;
  Value rank_;  ///< In the cluster.
  Value warpgroup_;
  Value scheme_;
  Value ring_;
  lang::AsyncBarriers filled_;
  lang::AsyncBarriers emptied_;
  FragmentEpilogue epilogue_;
};

Tiling choose_tiling(const TensorCoreProduct& product, const ir::Target& target) {
  const Fusion& fusion = product.fusion;
  const auto rounds = [&](int rows, int columns) {
    return ceil_div(MatmulTile::count(fusion, rows, columns) * (rows / block_rows),
                    target.compute_units);
  };
  // Wide tiles read less shared memory for each product, but may leave most of the last round
  // idle. f32's three sets of sums fit only narrow ones.
  constexpr int step = 32;
  constexpr int choices = 512;
  Size best = INT64_MAX;
  const int largest_cluster = fusion.shape[fusion.rank() - 2] > block_rows ? 2 : 1;
  for (int cluster = 1; cluster <= largest_cluster; ++cluster) {
    for (int columns = 128; columns <= (product.evidence ? 128 : 256); columns += step) {
      // Sharing B between two blocks saves about a sixteenth.
      const Size cost = rounds(cluster * block_rows, columns) * (columns + 24) * (18 - cluster);
      best = min(best, cost * choices + columns + cluster);
    }
  }
  const auto choice = static_cast<int>((best % choices).pin());
  const int columns = choice / step * step;
  const int cluster = choice % step;
  const Size tiles = MatmulTile::count(fusion, Size(block_rows) * cluster, columns);
  return {columns, cluster, tiles, min(tiles, target.compute_units / cluster)};
}

}  // namespace

Stage schedule_wgmma_matmul(const TensorCoreProduct& product, const ir::Target& target) {
  const Tiling tiling = choose_tiling(product, target);
  return {"wgmma", product.fusion, (multipliers + 1) * lang::warpgroup_threads,
          tiling.clusters * tiling.cluster, [=](const Frame& frame, const Value& block) {
            WgmmaBlock(frame, product, tiling, block).run();
          }};
}

}  // namespace kiln::kernels
