#pragma once

#include <array>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "graph/graph.hpp"

namespace kiln::graph {

/// A node as far as a plan depends on it: no sizes, scalars or addresses.
struct Entry {
  const kernels::Function* function;
  /// Earlier entries.
  std::array<std::int32_t, kernels::max_operands> inputs;
  Kind kind;
  DType type;
  kernels::Reduction reduction;
  std::uint8_t axes;
  std::uint8_t rank;
  std::uint8_t input_count;
  /// Such an input has no layout among the sizes.
  std::array<bool, kernels::max_operands> is_dense;
  /// Must be stored.
  bool is_output;
  /// Something outside the plan refers to it. If not, a stored node's memory may be reused.
  bool is_held;
  Role role;
  std::uint16_t output;
  std::array<std::uint8_t, 4> padding;
  MatmulOptions matmul;
};

static_assert(std::has_unique_object_representations_v<Entry>, "entries are hashed as bytes");

/// The pending work of one evaluation, as plain data. Planning is a function of this and a target.
struct Signature {
  std::vector<Entry> entries;
  /// For each entry in turn: if stored, its count. Otherwise, unless a scalar: its domain; its
  /// extent and stride if `has_extent`; and the strides and offset of each input that is not dense.
  std::vector<std::int64_t> sizes;
};

inline bool has_extent(Kind kind) { return kind >= Kind::check && kind != Kind::reduce; }

}  // namespace kiln::graph
