#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/kernel.hpp"

namespace kiln::codegen {

/// How a value changes from one lane of a subgroup to the next: by 0 (uniform), by another constant
/// (strided), or in no known way (varying).
using LaneStride = std::optional<std::int64_t>;

/// For `lanes`, to compare all the threads of a block.
inline constexpr int whole_block = 0;

/// The lane stride of every value. A variable is uniform or varying.
std::vector<LaneStride> analyze_lanes(const ir::Kernel& kernel, int lanes);

/// For every instruction, whether some lanes may reach it without the others.
std::vector<bool> find_divergent(const ir::Kernel& kernel, int lanes);

}  // namespace kiln::codegen
