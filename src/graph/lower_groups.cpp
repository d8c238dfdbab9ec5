#include <algorithm>
#include <bit>
#include <map>

#include "graph/groups.hpp"

namespace kiln::graph {
namespace {

using kernels::Fusion;
using kernels::Layout;
using kernels::Term;

class Lowering {
 public:
  Lowering(const Dataflow& dataflow, const Group& group, std::vector<int>& checks)
      : dataflow_(dataflow),
        group_(group),
        checks_(checks),
        fusion_{group.domain, group.reduced_axes} {}

  Fusion run(const std::vector<bool>& is_stored) && {
    for (const Member& member : group_.members) {
      const int term = dataflow_[member.vertex].is_free ? read(member.vertex, member.position)
                                                        : fusion_.add(compute(member));
      terms_[member.vertex] = term;
      if (is_stored[member.vertex])
        fusion_.stores.push_back({term, member.vertex, position_in_memory(member)});
    }
    return std::move(fusion_);
  }

 private:
  /// A scatter's result has `extent` places where its domain has the reduced axis.
  Layout position_in_memory(const Member& member) const {
    if (group_.anchor != Kind::scatter) return member.position;
    kernels::Sizes shape = group_.domain;
    const int axis = std::countr_zero(group_.reduced_axes);
    shape[axis] = dataflow_[member.vertex].extent;
    Layout layout = dense_layout(shape);
    layout.strides[axis] = 0;
    return layout;
  }

  int read(int source, const Layout& layout) {
    const Vertex& vertex = dataflow_[source];
    const Entry& entry = vertex.entry;
    if (entry.kind == Kind::position)
      return fusion_.add({Term::Kind::position, entry.type, {}, 0, layout});
    if (const auto known = terms_.find(source); known != terms_.end()) return known->second;
    if (vertex.is_free) {
      Term term{entry.kind == Kind::scalar ? Term::Kind::scalar : Term::Kind::apply,
                entry.type,
                {},
                source,
                {},
                entry.function};
      for (const Vertex::Edge& edge : vertex.edges)
        term.operands.push_back(read(edge.source, layout));
      return terms_[source] = fusion_.add(std::move(term));
    }
    const auto same = std::ranges::find_if(fusion_.terms, [&](const Term& term) {
      return term.kind == Term::Kind::load && term.source == source &&
             same_elements(term.layout, layout, group_.domain);
    });
    if (same != fusion_.terms.end()) return static_cast<int>(same - fusion_.terms.begin());
    return fusion_.add({Term::Kind::load, entry.type, {}, source, layout});
  }

  /// A factor's layout holds its depth stride on the axis that only the other factor has.
  static kernels::Product::Factor factor(int source, Layout layout, std::size_t depth_axis) {
    const kernels::Size depth_stride = std::exchange(layout.strides[depth_axis], 0);
    return {source, std::move(layout), depth_stride};
  }

  Term compute(const Member& member) {
    const Vertex& vertex = dataflow_[member.vertex];
    const Entry& entry = vertex.entry;
    Term term{Term::Kind::apply, entry.type,    {},           0, {}, entry.function,
              entry.reduction,   vertex.extent, vertex.stride};
    for (std::size_t i = 0; i < vertex.edges.size(); ++i) {
      if (!vertex.edges[i].needs_memory)
        term.operands.push_back(read(vertex.edges[i].source, member.reads[i]));
    }
    switch (entry.kind) {
      case Kind::check:
        term.kind = Term::Kind::check;
        term.source = static_cast<int>(checks_.size());
        checks_.push_back(member.vertex);
        break;
      case Kind::gather:
        term.kind = Term::Kind::gather;
        term.source = vertex.edges[0].source;
        term.layout = member.reads[0];
        break;
      case Kind::matmul:
        term.kind = Term::Kind::product;
        fusion_.product = {entry.type, vertex.extent,
                           factor(vertex.edges[0].source, member.reads[0], entry.rank - 1),
                           factor(vertex.edges[1].source, member.reads[1], entry.rank - 2),
                           entry.matmul};
        break;
      case Kind::reduce: term.kind = Term::Kind::reduce; break;
      case Kind::scatter: term.kind = Term::Kind::scatter; break;
      default: break;
    }
    return term;
  }

  const Dataflow& dataflow_;
  const Group& group_;
  std::vector<int>& checks_;
  Fusion fusion_;
  std::map<int, int> terms_;
};

}  // namespace

std::vector<Fusion> lower_groups(const Dataflow& dataflow, const std::vector<Group>& groups,
                                 std::vector<int>& checks) {
  std::vector<bool> is_stored(dataflow.size());
  for (const Group& group : groups) {
    for (const Member& member : group.members) {
      if (dataflow[member.vertex].entry.is_output) is_stored[member.vertex] = true;
      for (const Vertex::Edge& edge : dataflow[member.vertex].edges) {
        if (is_dependency(dataflow, edge) && group.find(edge.source) == nullptr)
          is_stored[edge.source] = true;
      }
    }
  }
  std::vector<Fusion> fusions;
  fusions.reserve(groups.size());
  for (const Group& group : groups)
    fusions.push_back(
        group.anchor == Kind::call ? Fusion() : Lowering(dataflow, group, checks).run(is_stored));
  return fusions;
}

}  // namespace kiln::graph
