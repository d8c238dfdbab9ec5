#pragma once

#include <vector>

#include "graph/dataflow.hpp"
#include "graph/plan.hpp"

namespace kiln::graph {

/// Independent stages that share a launch.
using Batch = std::vector<const kernels::Stage*>;

/// Decides the plan's outputs and scratch: an output takes over a dying input where it can, and
/// scratch is reused once its last reader has run. `bytes` has the size of every buffer.
void plan_memory(const Dataflow& dataflow, const std::vector<Batch>& batches,
                 const kernels::Sizes& bytes, Plan& plan);

}  // namespace kiln::graph
