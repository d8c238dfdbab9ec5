#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/kernel.hpp"

namespace kiln::codegen {

/// How a value changes from one lane of a subgroup to the next: by 0 (uniform), by another constant
/// (strided), or in no known way (varying).
using LaneStride = std::optional<std::int64_t>;

/// The lane stride of every value. A variable is uniform or varying.
std::vector<LaneStride> analyze_lanes(const ir::Kernel& kernel);

/// Whether the lanes of a subgroup may disagree on entering a branch or on leaving a loop.
bool diverges(const ir::Instruction& control, const std::vector<LaneStride>& strides);

}  // namespace kiln::codegen
