// Chooses how blocks and teams share a reduction's rows, and splits long rows into two stages.
#include <algorithm>

#include "core/bits.hpp"
#include "kernels/row_block.hpp"
#include "kernels/schedules.hpp"

namespace kiln::kernels {
namespace {

using Kind = Term::Kind;

/// Whether memory runs along the last kept axis, so that threads should spread over rows.
bool is_across_rows(const Fusion& fusion) {
  int votes = 0;
  for (const Term& term : fusion.terms) {
    if (!term.reads_buffer() || !fusion.varies_in_row(term.layout)) continue;
    const Size& across = term.layout.strides[fusion.kept_rank() - 1];
    // What every row shares stays in the cache, and counts for little.
    const int weight = across.is_literal(0) ? 1 : 16;
    if (across.is_literal(1)) votes += weight;
    if (term.layout.strides.back().is_literal(1)) votes -= weight;
  }
  return votes > 0;
}

/// Only a fusion that goes over each row once can have its rows split.
bool is_single_pass(const Fusion& fusion) {
  const std::vector<int> depths = reduction_depths(fusion);
  return std::ranges::max(depths) <= 1 &&
         std::ranges::none_of(fusion.stores, [&](const Store& store) {
           return depths[store.term] > 0 && fusion.varies_in_row(store.layout);
         });
}

RowSchedule for_cpu(const Fusion& fusion, RowSchedule schedule) {
  const Size chunks = schedule.reduced.chunks(fusion);
  const bool can_split = is_single_pass(fusion);
  schedule.block_threads = schedule.kept.lanes * schedule.reduced.lanes;
  schedule.unroll = fusion.terms.size() <= 12 ? 8 : (fusion.terms.size() <= 32 ? 4 : 2);
  if (schedule.kept.lanes > 1) {
    // Short walks down neighbouring columns are a few sequential streams to the prefetcher.
    constexpr std::int64_t walk = 32;

    if (can_split && chunks > 2 * walk && product(fusion.shape) > 4 * large_domain) {
      schedule.parts = ceil_div(chunks, max(walk, 512 / schedule.kept.chunks(fusion)));
    }
    return schedule;
  }
  constexpr std::int64_t part_chunks = 2048;
  constexpr int longest_stash = 1 << 15;
  const bool has_one_axis = fusion.rank() == fusion.kept_rank() + 1;
  if (can_split && chunks > 2 * part_chunks) {
    schedule.parts = ceil_div(chunks, part_chunks);
    schedule.reads_in_streams = has_one_axis;
  }
  if (!can_split && has_one_axis && fusion.shape.back() <= longest_stash) {
    schedule.stash_length = longest_stash;
  }
  return schedule;
}

/// Splits rows, if that is possible, until there are enough blocks to fill the device.
void fill_device(const Fusion& fusion, const ir::Target& target, RowSchedule& schedule) {
  const Size blocks = schedule.blocks_for_each_part(fusion);
  const Size tiles = schedule.reduced.chunks(fusion) / (Size(schedule.team) * schedule.unroll);
  const Size wanted = Size(target.compute_units) * 8;
  if (is_single_pass(fusion) && tiles > 4 && blocks * 2 < wanted)
    schedule.parts = min(wanted / blocks, tiles / 2);
}

RowSchedule across_gpu_rows(const Fusion& fusion, const ir::Target& target, RowSchedule schedule) {
  const Size length = schedule.reduced.chunks(fusion);
  const bool is_large = product(fusion.shape) >= large_domain;
  schedule.kept.width = std::min(schedule.kept.width, 4);
  schedule.team_step = is_large && schedule.kept.chunks(fusion) >= 32 ? 32 : 8;
  // Narrow blocks fill the device without splitting rows, which would take a second launch.
  const bool stays_whole =
      length <= 1024 && schedule.kept.chunks(fusion) >= 128 && product(fusion.shape) <= 1 << 23;
  if (stays_whole && length > 64) schedule.team_step = 8;
  if (is_large && length <= 8) schedule.team_step = gpu_block_threads;
  schedule.team = gpu_block_threads / schedule.team_step;
  schedule.unroll = is_large && fusion.terms.size() <= 16 ? 8 : 4;
  if (!stays_whole) fill_device(fusion, target, schedule);
  return schedule;
}

/// Fits a row into the registers of one team, if that has at most `widest` threads. The team of a
/// long row has at least `narrowest`.
bool make_resident(const Size& length, int narrowest, int widest, RowSchedule& schedule) {
  const int width = schedule.reduced.width;
  const auto fits = [&](int team, int elements) {
    schedule.team = team;
    schedule.unroll = ceil_div(elements, width);
    return length <= Size(team) * elements;
  };
  // Short rows have few classes, so that changing lengths compile little.
  if (fits(8, 4) || fits(32, 8) || fits(128, 8)) return true;
  // Long ones leave few threads idle. Without vectors, a thread needs more loads in flight.
  const int step = std::max(width, 4);
  for (int team = narrowest; team <= widest; team *= 2) {
    const int most = team == 1024 ? 16 : (width > 1 ? 24 : 40);
    if (!fits(team, most)) continue;
    int elements = step;
    while (!fits(team, elements)) elements += step;
    schedule.certain = (elements - step) / width;
    schedule.block_threads = team;
    return true;
  }
  return false;
}

RowSchedule along_gpu_rows(const Fusion& fusion, const ir::Target& target, RowSchedule schedule) {
  const Size length = product(std::span(fusion.shape).subspan(fusion.kept_rank()));
  const int widest = is_single_pass(fusion) ? gpu_block_threads : target.max_block_threads;
  // A few rows keep to the usual block, so that they can share a launch.
  const bool has_many_rows = length > 1024 && schedule.kept.chunks(fusion) > target.compute_units;
  schedule.is_resident =
      make_resident(length, has_many_rows ? 128 : gpu_block_threads, widest, schedule);
  if (schedule.is_resident) return schedule;
  schedule.team = schedule.block_threads = widest;
  schedule.unroll = 16 / schedule.reduced.width;
  fill_device(fusion, target, schedule);
  return schedule;
}

RowSchedule choose_schedule(const Fusion& fusion, const ir::Target& target) {
  const int split = fusion.kept_rank();
  const bool across = is_across_rows(fusion);
  const RowSchedule schedule{across ? Space::contiguous(fusion, 0, split, target) : Space{0, split},
                             across ? Space{split, fusion.rank()}
                                    : Space::contiguous(fusion, split, fusion.rank(), target),
                             gpu_block_threads};
  if (target.is_cpu()) return for_cpu(fusion, schedule);
  return across ? across_gpu_rows(fusion, target, schedule)
                : along_gpu_rows(fusion, target, schedule);
}

/// Makes `first` store each part's reductions, and returns the fusion that finishes them.
Fusion split_rows(Fusion& first, RowSchedule& schedule, const AllocateScratch& allocate) {
  const Fusion whole = first;
  const int kept_rank = whole.kept_rank();
  const Size rows = product(std::span(whole.shape).first(kept_rank));
  schedule.part_stride = rows;

  Fusion second{whole.shape, 1U << kept_rank};
  second.shape.resize(kept_rank);
  second.shape.push_back(schedule.parts);
  Layout partials = dense_layout(second.shape, second.reduced_axes);
  partials.strides.back() = rows;
  const auto for_second = [&](Layout layout) {
    layout.strides.resize(kept_rank);
    layout.strides.emplace_back(0);
    return layout;
  };
  const auto hand_over = [&](Term partial) {
    const DType type = partial.type;
    const BufferId buffer = allocate(rows * schedule.parts * size_of(type));
    first.stores.push_back(
        {first.add(std::move(partial)), buffer, dense_layout(whole.shape, whole.reduced_axes)});
    return second.load(buffer, type, partials);
  };

  std::erase_if(first.stores,
                [&](const Store& store) { return !whole.varies_in_row(store.layout); });
  std::vector<int> renamed;
  for (Term term : whole.terms) {
    if (term.kind == Kind::reduce) {
      Term partial = term;
      term.operands.clear();
      if (term.reduction >= Reduction::argmax) {
        // Their state is the extreme value, and a position or a weight.
        Term extreme{Kind::reduce, whole.terms[partial.operands[0]].type, {partial.operands[0]}};
        extreme.reduction = term.reduction == Reduction::argmin ? Reduction::min : Reduction::max;
        term.operands.push_back(hand_over(extreme));
      }
      if (partial.reduction == Reduction::sum_exp) partial.reduction = Reduction::partial_sum_exp;
      term.operands.push_back(hand_over(partial));
    } else {
      for (int& operand : term.operands) operand = renamed[operand];
      if (term.has_layout()) term.layout = for_second(term.layout);
    }
    renamed.push_back(second.add(std::move(term)));
  }
  for (const Store& store : whole.stores) {
    if (!whole.varies_in_row(store.layout))
      second.stores.push_back({renamed[store.term], store.buffer, for_second(store.layout)});
  }
  first.prune();
  second.prune();
  return second;
}

}  // namespace

bool can_revisit_rows(const Sizes& shape, unsigned reduced_axes, const ir::Target& target) {
  Size length = 1;
  bool is_last_reduced = true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_literal(1)) continue;
    is_last_reduced = (reduced_axes >> axis & 1U) != 0;
    if (is_last_reduced) length = length * shape[axis];
  }
  const Size total = product(shape);
  if (total <= large_domain) return true;
  if (!is_last_reduced) return length <= (target.is_cpu() ? 64 : 256);
  return length <= large_domain / 2 ||
         total / length >= (target.is_cpu() ? 16 : target.compute_units);
}

std::vector<Stage> schedule_reduction(const Fusion& fusion, const ir::Target& target,
                                      const AllocateScratch& allocate) {
  RowSchedule rows = choose_schedule(fusion, target);
  Fusion first = fusion;
  std::vector<Stage> stages;
  if (!rows.parts.is_literal(1))
    stages = schedule(split_rows(first, rows, allocate), target, allocate);
  stages.insert(stages.begin(),
                {"reduce", first, rows.block_threads, rows.blocks_for_each_part(first) * rows.parts,
                 [rows](const Frame& frame, const lang::Value& block) {
                   run_row_block(frame, block, rows);
                 }});
  return stages;
}

}  // namespace kiln::kernels
