#pragma once

#include <optional>

#include "graph/groups.hpp"

namespace kiln::graph {

/// One group that does the work of both, if a single kernel can and should. Whether other groups
/// must run between them is the caller's concern.
std::optional<Group> combine_groups(const Dataflow& dataflow, const Group& a, const Group& b,
                                    const ir::Target& target);

}  // namespace kiln::graph
