#pragma once

#include <optional>
#include <vector>

#include "kernels/stage.hpp"

// One schedule for each kind of anchor. All take a normalised fusion. On the CPU a block is one
// subgroup, so its threads are the lanes of a SIMD register.
namespace kiln::kernels {

inline constexpr int gpu_block_threads = 256;

/// Below this many elements, a kernel is not worth specialising on alignment.
inline constexpr std::int64_t large_domain = 1 << 16;

Stage schedule_map(const Fusion& fusion, const ir::Target& target);

/// For a map that reads some input across the direction in which it writes.
std::optional<Stage> schedule_transposing_map(const Fusion& fusion, const ir::Target& target);

std::vector<Stage> schedule_reduction(const Fusion& fusion, const ir::Target& target,
                                      const AllocateScratch& allocate);

Stage schedule_scatter(const Fusion& fusion, const ir::Target& target);

std::vector<Stage> schedule_matmul(const Fusion& fusion, const Product& matmul,
                                   const ir::Target& target, const AllocateScratch& allocate);

}  // namespace kiln::kernels
