#pragma once

#include <vector>

#include "kernels/space.hpp"

// A row is the elements that share their kept coordinates. A team of threads takes a chunk of rows
// through one pass for each level of reduction, and one more for the stores if they need it.
namespace kiln::kernels {

struct RowSchedule {
  Space kept;
  Space reduced;
  int block_threads;
  /// GPU threads in a team, and how far apart they are in the block.
  int team = 1;
  int team_step = 1;
  /// Chunks that a thread takes at a time.
  int unroll = 1;
  /// A single tile covers the row, so its values stay in registers from pass to pass.
  bool is_resident = false;
  /// Of a resident tile's chunks, so many exist in every thread.
  int certain = 0;
  /// Above zero: no row is longer, so costly values can stay in the CPU's shared memory.
  int stash_length = 0;
  /// Each row is cut into so many parts. Part `p` stores its results `p * part_stride` further on.
  Size parts = 1;
  Size part_stride = 0;
  /// A tile takes its chunks from `unroll` far-apart stretches of the row, since a CPU core reads
  /// several streams faster than one.
  bool reads_in_streams = false;

  int teams_in_block() const { return block_threads / (team * kept.lanes * reduced.lanes); }
  Size blocks_for_each_part(const Fusion& fusion) const;
};

/// For each term, how many reductions in a row come before its value is known.
std::vector<int> reduction_depths(const Fusion& fusion);

void run_row_block(const Frame& frame, const lang::Value& block, const RowSchedule& schedule);

}  // namespace kiln::kernels
