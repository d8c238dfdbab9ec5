#include <algorithm>

#include "graph/groups.hpp"

namespace kiln::graph {
namespace {

using kernels::Layout;

/// What the users of a vertex want of it.
struct Demand {
  int group = -1;
  Layout layout;
  /// They are in several groups, read it in several ways, or need it in memory.
  bool is_shared = false;
};

class Grower {
 public:
  explicit Grower(const Dataflow& dataflow) : dataflow_(dataflow), demands_(dataflow.size()) {}

  std::vector<Group> run() && {
    for (int vertex = static_cast<int>(dataflow_.size()) - 1; vertex >= 0; --vertex) {
      const Entry& entry = dataflow_[vertex].entry;
      if (entry.kind <= Kind::scalar || (demands_[vertex].group < 0 && !entry.is_output)) continue;
      if (!try_to_inline(vertex)) start_group(vertex);
    }
    std::ranges::reverse(groups_);
    for (Group& group : groups_) std::ranges::reverse(group.members);
    return std::move(groups_);
  }

 private:
  bool try_to_inline(int index) {
    const Vertex& vertex = dataflow_[index];
    const Demand& demand = demands_[index];
    if (vertex.entry.is_output || demand.is_shared || !vertex.is_elementwise()) return false;
    const Group& group = groups_[demand.group];
    if (std::ssize(group.members) >= most_members ||
        buffers_[demand.group] + kernels::max_operands > most_buffers)
      return false;
    if (!vertex.is_cheap && repeats_elements(demand.layout, group.domain)) return false;
    Member member{index, demand.layout};
    for (const Vertex::Edge& edge : vertex.edges) {
      std::optional<Layout> read =
          edge.is_dense ? demand.layout
                        : compose(group.domain, demand.layout, vertex.domain, edge.layout);
      if (!read) return false;
      member.reads.push_back(*std::move(read));
    }
    --buffers_[demand.group];
    add(demand.group, std::move(member));
    return true;
  }

  void start_group(int index) {
    const Vertex& vertex = dataflow_[index];
    Member member{index, dense_layout(vertex.domain, vertex.entry.axes)};
    for (const Vertex::Edge& edge : vertex.edges) member.reads.push_back(edge.layout);
    groups_.push_back({vertex.is_elementwise() ? Kind::apply : vertex.entry.kind, vertex.domain,
                       vertex.entry.axes});
    buffers_.push_back(1);
    add(static_cast<int>(groups_.size()) - 1, std::move(member));
  }

  void add(int index, Member member) {
    Group& group = groups_[index];
    const std::vector<Vertex::Edge>& edges = dataflow_[member.vertex].edges;
    for (std::size_t i = 0; i < edges.size(); ++i) {
      if (!is_dependency(dataflow_, edges[i])) continue;
      Demand& demand = demands_[edges[i].source];
      const bool is_new_read =
          demand.group != index || !same_elements(demand.layout, member.reads[i], group.domain);
      if (is_new_read) ++buffers_[index];
      demand = {index, member.reads[i],
                demand.is_shared || edges[i].needs_memory || (is_new_read && demand.group >= 0)};
    }
    group.members.push_back(std::move(member));
  }

  const Dataflow& dataflow_;
  std::vector<Demand> demands_;
  std::vector<Group> groups_;
  /// For each group, at least as many as it reads and writes.
  std::vector<int> buffers_;
};

}  // namespace

const Member* Group::find(int vertex) const {
  const auto found = std::ranges::lower_bound(members, vertex, {}, &Member::vertex);
  return found != members.end() && found->vertex == vertex ? &*found : nullptr;
}

std::vector<Group> grow_groups(const Dataflow& dataflow) { return Grower(dataflow).run(); }

}  // namespace kiln::graph
