#pragma once

#include <vector>

#include "graph/signature.hpp"
#include "ir/target.hpp"
#include "kernels/layout.hpp"

namespace kiln::graph {

/// An entry of a signature, with symbolic sizes.
struct Vertex {
  struct Edge {
    int source;
    /// From the vertex's domain to the source's elements.
    kernels::Layout layout;
    bool is_dense;
    /// Read at places that no single point decides, so the source cannot be fused in.
    bool needs_memory;
  };

  Entry entry;
  kernels::Sizes domain;
  kernels::Size count;
  kernels::Size extent;
  kernels::Size stride;
  std::vector<Edge> edges;
  /// Needs no memory and little work, so every kernel that wants it computes it: a scalar, a
  /// position, or a few functions of scalars.
  bool is_free = false;
  /// Worth computing again for each element that it is broadcast to.
  bool is_cheap = false;

  /// Of an argument: the next one, or -1.
  int next_argument() const {
    const int own = entry.role == Role::word || entry.role == Role::input ? 1 : 0;
    return entry.input_count > own ? entry.inputs.at(own) : -1;
  }
  bool is_elementwise() const { return entry.kind >= Kind::position && entry.kind <= Kind::gather; }
};

/// Each vertex comes after its sources.
using Dataflow = std::vector<Vertex>;

/// Records the sizes as inputs of the current size program.
Dataflow read_signature(const Signature& signature);

/// Where a row is too long to go over twice in one kernel, makes a softmax's sum independent of its
/// maximum, so that one pass finds both:
///
///     sum(exp(x - max(x)))   =>   sum_exp(x)
void use_online_softmax(Dataflow& dataflow, const ir::Target& target);

}  // namespace kiln::graph
