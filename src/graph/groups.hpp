#pragma once

#include <optional>
#include <vector>

#include "graph/dataflow.hpp"
#include "kernels/fusion.hpp"

// Fusion: which vertices share a kernel. Each vertex that is not free is computed by one group.
namespace kiln::graph {

// These keep a kernel within any device's registers and parameters, and quick to compile.
inline constexpr int most_members = 64;
inline constexpr int most_buffers = 24;

struct Member {
  int vertex;
  /// From the group's domain to the vertex's elements.
  kernels::Layout position;
  /// From the group's domain to the elements of each source.
  std::vector<kernels::Layout> reads;
};

struct Group {
  /// `apply` for a map; otherwise `reduce`, `matmul`, `scatter` or `call`.
  Kind anchor;
  kernels::Sizes domain;
  unsigned reduced_axes;
  std::vector<Member> members;

  /// The member that computes `vertex`, or null.
  const Member* find(int vertex) const;
};

/// Whether an edge makes its user wait for its source.
inline bool is_dependency(const Dataflow& dataflow, const Vertex::Edge& edge) {
  return edge.needs_memory || !dataflow[edge.source].is_free;
}

/// Starts a group at each output and anchor, and pulls into it the elementwise work that it alone
/// needs. Each group comes after those that it reads, and its members are in order.
std::vector<Group> grow_groups(const Dataflow& dataflow);

/// Merges groups that meet element for element or row for row, or that read the same input. The
/// order is again one in which they can run.
std::vector<Group> merge_groups(const Dataflow& dataflow, std::vector<Group> groups,
                                const ir::Target& target);

/// The kernels' description of each group, but for calls. Buffers and scalars are numbered like the
/// vertices; `checks` receives the vertex of each index check.
std::vector<kernels::Fusion> lower_groups(const Dataflow& dataflow,
                                          const std::vector<Group>& groups,
                                          std::vector<int>& checks);

}  // namespace kiln::graph
