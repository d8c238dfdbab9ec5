#include "kernels/fusion.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace kiln::kernels {
namespace {

void pin(Size& stride) {
  if (stride == 0)
    stride = 0;
  else if (stride == 1)
    stride = 1;
}

/// The reduced axes, outermost first as the first load that crosses them all lays them out.
std::vector<int> order_reduced(const Fusion& fusion, std::vector<int> axes) {
  const auto crosses_all = [&](const Term& term) {
    return term.kind == Term::Kind::load && std::ranges::none_of(axes, [&](int axis) {
             return term.layout.strides[axis].is_literal(0);
           });
  };
  const auto load = std::ranges::find_if(fusion.terms, crosses_all);
  if (load == fusion.terms.end()) return axes;
  std::ranges::stable_sort(axes, [&](int a, int b) {
    return abs(load->layout.strides[a]) > abs(load->layout.strides[b]);
  });
  return axes;
}

}  // namespace

int Fusion::kept_rank() const { return rank() - std::popcount(reduced_axes); }

bool Fusion::varies_in_row(const Layout& layout) const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (is_reduced(axis) && !layout.strides[axis].is_literal(0)) return true;
  }
  return false;
}

std::vector<BufferId> Fusion::buffers_read() const {
  std::vector<BufferId> buffers;
  for (const Term& term : terms) {
    if (term.reads_buffer()) buffers.push_back(term.source);
  }
  if (product) buffers.insert(buffers.end(), {product->a.buffer, product->b.buffer});
  return buffers;
}

int Fusion::add(Term term) {
  terms.push_back(std::move(term));
  return static_cast<int>(terms.size()) - 1;
}

int Fusion::load(BufferId buffer, DType type, Layout layout) {
  return add({Term::Kind::load, type, {}, buffer, std::move(layout)});
}

int Fusion::apply(const Function& function, DType type, std::vector<int> operands) {
  return add({.kind = Term::Kind::apply,
              .type = type,
              .operands = std::move(operands),
              .function = &function});
}

int Fusion::reduce(Reduction reduction, int operand) {
  return add({.kind = Term::Kind::reduce,
              .type = terms[operand].type,
              .operands = {operand},
              .reduction = reduction});
}

std::vector<Layout*> Fusion::layouts() {
  std::vector<Layout*> all;
  for (Term& term : terms) {
    if (term.has_layout()) all.push_back(&term.layout);
  }
  for (Store& store : stores) all.push_back(&store.layout);
  if (product) all.insert(all.end(), {&product->a.layout, &product->b.layout});
  return all;
}

void Fusion::prune() {
  std::vector<bool> is_needed(terms.size());
  for (const Store& store : stores) is_needed[store.term] = true;
  for (std::size_t i = terms.size(); i-- > 0;) {
    for (const int operand : terms[i].operands)
      is_needed[operand] = is_needed[operand] || is_needed[i];
  }
  std::vector<int> renamed(terms.size());
  std::vector<Term> all = std::exchange(terms, {});
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (int& operand : all[i].operands) operand = renamed[operand];
    if (is_needed[i]) renamed[i] = add(std::move(all[i]));
  }
  for (Store& store : stores) store.term = renamed[store.term];
}

Fusion normalize(Fusion fusion) {
  const std::vector<Layout*> layouts = fusion.layouts();
  for (Layout* layout : layouts) {
    for (int axis = 0; axis < fusion.rank(); ++axis) {
      if (fusion.shape[axis].is_literal(1)) layout->strides[axis] = 0;
      pin(layout->strides[axis]);
    }
  }
  if (fusion.product) {
    pin(fusion.product->a.depth_stride);
    pin(fusion.product->b.depth_stride);
    return fusion;
  }

  std::vector<int> kept;
  std::vector<int> reduced;
  for (int axis = 0; axis < fusion.rank(); ++axis) {
    if (!fusion.shape[axis].is_literal(1))
      (fusion.is_reduced(axis) ? reduced : kept).push_back(axis);
  }
  Sizes shape;
  std::vector<Sizes> strides(layouts.size());
  const auto append = [&](const std::vector<int>& axes) {
    const std::size_t first = shape.size();
    for (const int axis : axes) {
      bool merges = shape.size() > first;
      for (std::size_t i = 0; merges && i < layouts.size(); ++i) {
        merges = strides[i].back() == layouts[i]->strides[axis] * fusion.shape[axis];
      }
      if (!merges) shape.emplace_back(1);
      shape.back() = shape.back() * fusion.shape[axis];
      for (std::size_t i = 0; i < layouts.size(); ++i) {
        strides[i].resize(shape.size());
        strides[i].back() = layouts[i]->strides[axis];
      }
    }
    if (axes.empty()) shape.emplace_back(1);
    for (Sizes& each : strides) each.resize(shape.size());
  };
  append(kept);
  const std::size_t kept_rank = shape.size();
  if (fusion.reduced_axes != 0) append(order_reduced(fusion, reduced));

  for (std::size_t i = 0; i < layouts.size(); ++i) layouts[i]->strides = std::move(strides[i]);
  fusion.reduced_axes = (1U << shape.size()) - (1U << kept_rank);
  fusion.shape = std::move(shape);
  return fusion;
}

}  // namespace kiln::kernels
