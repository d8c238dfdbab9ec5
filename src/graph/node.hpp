#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "graph/fault_log.hpp"
#include "graph/graph.hpp"
#include "kiln/runtime/memory.hpp"

namespace kiln::graph {

struct DeviceGraph;

/// An input of a node, and a link in its source's list of uses.
struct Use {
  Node* source;
  Node* user;
  Use* next;
  Use** link;  ///< The pointer that points here.
  /// It reads all of the source in order; the strides and the offset then say nothing more.
  bool is_dense;
  std::int64_t offset;
  Strides strides;  ///< Over the user's domain.
};

/// All that can change, but the count of handles, is guarded by the graph's lock.
struct Node {
  Node(DeviceGraph& owner, const Operation& what, std::int64_t elements)
      : graph(&owner), operation(what), count(elements) {}

  bool is_stored() const { return operation.kind == Kind::stored; }
  std::span<Use> inputs() { return {input_slots.data(), input_count}; }

  DeviceGraph* graph;
  Operation operation;
  std::int64_t count;
  std::atomic<int> handles = 0;
  int use_count = 0;
  Use* uses = nullptr;
  /// The longest chain of pending nodes that ended here when it was recorded.
  int depth = 0;
  std::uint8_t input_count = 0;
  /// An evaluation is computing it: it must stay alive, and other threads wait for it.
  bool is_in_flight = false;
  /// A plan computed it without storing it.
  bool was_computed = false;
  /// Stored, and kept only by pending work.
  bool is_pinned = false;
  const void* thread = nullptr;
  /// In the graph's list of pending nodes.
  Node* next = nullptr;
  Node** link = nullptr;
  /// The last capture that reached it, and its position there.
  std::uint64_t visit = 0;
  int position = 0;
  std::uint64_t scalar_bits = 0;
  runtime::Allocation memory;
  /// Of element 0, which in shared memory may lie before the part that anything reads.
  runtime::Address address = 0;
  Origin origin;
  Shape domain;
  std::array<Use, kernels::max_operands> input_slots;  ///< Uninitialised past `input_count`.
};

/// Tells threads apart.
inline const void* this_thread() {
  static thread_local const char tag = 0;
  return &tag;
}

}  // namespace kiln::graph
