#include "graph/dataflow.hpp"

#include <algorithm>

#include "kernels/stage.hpp"

namespace kiln::graph {
namespace {

using kernels::Size;
using kernels::Sizes;

/// How many operations may be repeated to save a kernel.
constexpr int most_repeated = 8;

class SizeReader {
 public:
  explicit SizeReader(const Signature& signature) : sizes_(signature.sizes) {}

  Size next() {
    const Size size = kernels::SizeProgram::input(position_, sizes_[position_]);
    ++position_;
    return size;
  }

  Sizes next(int count) {
    Sizes sizes(count);
    for (Size& size : sizes) size = next();
    return sizes;
  }

 private:
  const std::vector<std::int64_t>& sizes_;
  int position_ = 0;
};

Vertex read_vertex(const Entry& entry, SizeReader& sizes) {
  Vertex vertex{entry};
  if (entry.kind == Kind::stored) vertex.count = sizes.next();
  if (entry.kind <= Kind::scalar) return vertex;
  vertex.domain = sizes.next(entry.rank);
  if (has_extent(entry.kind)) {
    vertex.extent = sizes.next();
    vertex.stride = sizes.next();
  }
  vertex.count = entry.kind == Kind::scatter ? vertex.extent : 1;
  for (int axis = 0; axis < entry.rank; ++axis) {
    if (vertex.domain[axis] == 1) vertex.domain[axis] = 1;
    if ((entry.axes >> axis & 1U) == 0) vertex.count = vertex.count * vertex.domain[axis];
  }
  for (int i = 0; i < entry.input_count; ++i) {
    const bool needs_memory = entry.kind == Kind::matmul ||
                              ((entry.kind == Kind::gather || entry.role == Role::input) && i == 0);
    vertex.edges.push_back({entry.inputs[i],
                            entry.is_dense[i]
                                ? kernels::dense_layout(vertex.domain)
                                : kernels::Layout{sizes.next(entry.rank), sizes.next()},
                            entry.is_dense[i], needs_memory});
  }
  return vertex;
}

}  // namespace

Dataflow read_signature(const Signature& signature) {
  SizeReader sizes(signature);
  Dataflow dataflow;
  std::vector<int> repeated;  // The operations that computing a vertex again would repeat.
  for (const Entry& entry : signature.entries) {
    Vertex& vertex = dataflow.emplace_back(read_vertex(entry, sizes));
    if (entry.kind == Kind::call) {
      // It depends on what its arguments name, which themselves compute nothing.
      vertex.edges.clear();
      for (int next = entry.inputs[0]; next >= 0; next = dataflow[next].next_argument()) {
        if (dataflow[next].entry.role == Role::input)
          vertex.edges.push_back(dataflow[next].edges[0]);
      }
    }
    int operations = entry.kind > Kind::position && vertex.is_elementwise() ? 1 : 0;
    bool is_uniform = entry.kind == Kind::apply;
    for (const Vertex::Edge& edge : vertex.edges) {
      const Vertex& source = dataflow[edge.source];
      if (vertex.is_elementwise() && !source.entry.is_output) operations += repeated[edge.source];
      is_uniform = is_uniform && source.is_free && source.entry.kind != Kind::position;
    }
    const bool is_short = operations <= most_repeated;
    vertex.is_free =
        entry.kind == Kind::scalar || entry.kind == Kind::position || (is_uniform && is_short);
    vertex.is_cheap =
        is_short && (entry.kind == Kind::check ||
                     (entry.kind == Kind::apply && entry.function->cost == kernels::Cost::cheap));
    repeated.push_back(vertex.is_free || vertex.is_cheap ? operations : 0);
  }
  return dataflow;
}

void use_online_softmax(Dataflow& dataflow, const ir::Target& target) {
  using kernels::Reduction;
  const auto reduces = [](const Vertex& vertex, Reduction reduction) {
    return vertex.entry.kind == Kind::reduce && vertex.entry.reduction == reduction;
  };
  const auto dense_source = [&](const Vertex& vertex, const kernels::Function& function) {
    const Vertex& source = dataflow[vertex.edges[0].source];
    return vertex.edges[0].is_dense && source.entry.function == &function &&
                   source.domain == vertex.domain
               ? &source
               : nullptr;
  };
  for (Vertex& sum : dataflow) {
    const Vertex* exp =
        reduces(sum, Reduction::sum) ? dense_source(sum, kernels::exp_function) : nullptr;
    const Vertex* difference =
        exp != nullptr ? dense_source(*exp, kernels::subtract_function) : nullptr;
    if (difference == nullptr) continue;
    const Vertex::Edge& x = difference->edges[0];
    const Vertex& max = dataflow[difference->edges[1].source];
    if (reduces(max, Reduction::max) && max.entry.axes == sum.entry.axes &&
        max.edges[0].source == x.source &&
        !kernels::can_revisit_rows(sum.domain, sum.entry.axes, target) &&
        max.domain == sum.domain && same_elements(max.edges[0].layout, x.layout, sum.domain) &&
        same_elements(difference->edges[1].layout, dense_layout(sum.domain, sum.entry.axes),
                      sum.domain)) {
      sum.entry.reduction = Reduction::sum_exp;
      sum.edges[0] = x;
    }
  }
}

}  // namespace kiln::graph
