#pragma once

#include <vector>

#include "graph/dataflow.hpp"
#include "kernels/stage.hpp"

namespace kiln::graph {

/// The stages that run the user's kernel behind the vertex `call`, and write all of its outputs.
/// The vertices of those are marked in `is_done`, and `checks` receives the vertex that a fault
/// taints.
std::vector<kernels::Stage> call_stages(const Dataflow& dataflow, int call,
                                        const ir::Target& target,
                                        const kernels::AllocateScratch& allocate,
                                        std::vector<int>& checks, std::vector<bool>& is_done);

}  // namespace kiln::graph
