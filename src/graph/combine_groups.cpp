#include "graph/combine_groups.hpp"

#include <algorithm>
#include <set>

#include "kernels/stage.hpp"

namespace kiln::graph {
namespace {

using kernels::Layout;
using kernels::Size;

Size row_count(const Group& group) {
  Size rows = 1;
  for (std::size_t axis = 0; axis < group.domain.size(); ++axis) {
    if ((group.reduced_axes >> axis & 1U) == 0) rows = rows * group.domain[axis];
  }
  return rows;
}

bool varies_in_row(const Group& group, const Layout& layout) {
  for (std::size_t axis = 0; axis < group.domain.size(); ++axis) {
    if ((group.reduced_axes >> axis & 1U) != 0 && !group.domain[axis].is_literal(1) &&
        layout.strides[axis] != 0)
      return true;
  }
  return false;
}

/// `host` with the members of `guest`, whose domain `placement` reaches from the host's.
std::optional<Group> adopt(Group host, const Group& guest, const Layout& placement) {
  for (Member member : guest.members) {
    std::vector<Layout*> layouts{&member.position};
    for (Layout& read : member.reads) layouts.push_back(&read);
    for (Layout* layout : layouts) {
      std::optional<Layout> moved = compose(host.domain, placement, guest.domain, *layout);
      if (!moved) return std::nullopt;
      *layout = *std::move(moved);
    }
    host.members.push_back(std::move(member));
  }
  std::ranges::sort(host.members, {}, &Member::vertex);
  return host;
}

/// Whether each member reads the others only where the same thread computes them.
bool is_sound(const Dataflow& dataflow, const Group& group, const ir::Target& target) {
  std::set<int> after_reduction;
  bool revisits = false;
  for (const Member& member : group.members) {
    const Vertex& vertex = dataflow[member.vertex];
    const bool reduces = vertex.entry.kind == Kind::reduce;
    if (reduces && !same_elements(member.position, dense_layout(group.domain, group.reduced_axes),
                                  group.domain))
      return false;
    bool waits = false;
    for (std::size_t i = 0; i < vertex.edges.size(); ++i) {
      const Member* source =
          is_dependency(dataflow, vertex.edges[i]) ? group.find(vertex.edges[i].source) : nullptr;
      if (source == nullptr) continue;
      if (vertex.edges[i].needs_memory ||
          !same_elements(member.reads[i], source->position, group.domain))
        return false;
      waits = waits || after_reduction.contains(source->vertex);
    }
    revisits = revisits || (waits && (reduces || varies_in_row(group, member.position)));
    if (waits || reduces) after_reduction.insert(member.vertex);
  }
  return !revisits || kernels::can_revisit_rows(group.domain, group.reduced_axes, target);
}

std::optional<Group> combine_into(const Dataflow& dataflow, const Group& host, const Group& guest,
                                  const ir::Target& target) {
  const bool both_reduce = host.anchor == Kind::reduce && guest.anchor == Kind::reduce;
  if (host.anchor >= Kind::scatter || (guest.anchor != Kind::apply && !both_reduce))
    return std::nullopt;
  const Size count = product(guest.domain);
  std::optional<Group> combined;
  if (count == product(host.domain)) {
    combined = adopt(host, guest, dense_layout(host.domain));
  } else if (host.anchor == Kind::reduce && !both_reduce && count == row_count(host)) {
    combined = adopt(host, guest, dense_layout(host.domain, host.reduced_axes));
  }
  return combined && is_sound(dataflow, *combined, target) ? combined : std::nullopt;
}

/// The buffers that a group reads, and the members that it may have to store.
int count_buffers(const Dataflow& dataflow, const Group& group) {
  std::vector<std::pair<int, const Layout*>> reads;
  int stores = 0;
  for (const Member& member : group.members) {
    const Vertex& vertex = dataflow[member.vertex];
    if (vertex.entry.is_output) ++stores;
    for (std::size_t i = 0; i < vertex.edges.size(); ++i) {
      const int source = vertex.edges[i].source;
      const auto is_same = [&](const auto& read) {
        return read.first == source && same_elements(*read.second, member.reads[i], group.domain);
      };
      if (is_dependency(dataflow, vertex.edges[i]) && group.find(source) == nullptr &&
          std::ranges::none_of(reads, is_same)) {
        reads.emplace_back(source, &member.reads[i]);
      }
    }
  }
  return static_cast<int>(reads.size()) + stores;
}

}  // namespace

std::optional<Group> combine_groups(const Dataflow& dataflow, const Group& a, const Group& b,
                                    const ir::Target& target) {
  if (a.members.size() + b.members.size() > most_members) return std::nullopt;
  std::optional<Group> combined = combine_into(dataflow, a, b, target);
  if (!combined) combined = combine_into(dataflow, b, a, target);
  return combined && count_buffers(dataflow, *combined) <= most_buffers ? combined : std::nullopt;
}

}  // namespace kiln::graph
