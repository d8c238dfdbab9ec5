#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ir/kernel.hpp"

namespace kiln::codegen {

/// How one CPU thread runs a block of several subgroups. The kernel is cut at its barriers into
/// segments, each run for all subgroups before the next; branches and loops that hold a barrier
/// stay outside those loops.
struct BarrierSplit {
  /// The instruction is, or holds, a barrier.
  std::vector<bool> synchronizes;
  /// For a value or variable used outside its segment: its offset in each subgroup's spill frame.
  std::vector<std::optional<std::size_t>> spill_offset;
  /// Or else it is a few steps from the leaves, and is worked out wherever it is used.
  std::vector<bool> is_recomputed;
  /// The offset of each local array that is in the frame.
  std::vector<std::optional<std::size_t>> local_offset;
  std::size_t frame_bytes = 0;
};

BarrierSplit split_at_barriers(const ir::Kernel& kernel, int subgroup_size);

}  // namespace kiln::codegen
