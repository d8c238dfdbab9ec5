#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core/spin_lock.hpp"
#include "graph/capture.hpp"
#include "graph/node.hpp"
#include "graph/plan_cache.hpp"
#include "runtime/device_context.hpp"

namespace kiln::graph {

/// One device's nodes, and what evaluating them needs. It lives until the process ends.
struct DeviceGraph {
  explicit DeviceGraph(runtime::DeviceContext& context) : device(context), faults(context) {}

  static DeviceGraph& of(Device device);

  // These need `lock`.
  Node* create(const Operation& operation, std::int64_t count);
  /// Gives a pending node its memory, and lets go of its inputs.
  void mark_stored(Node& node, runtime::Allocation memory, runtime::Address address, Origin origin);
  /// Frees the node if nothing refers to it, and then whatever only it kept alive.
  void collect(Node& node);

  runtime::DeviceContext& device;
  PlanCache plans;
  FaultLog faults;
  /// Counts the evaluations that have ended, for threads that wait for one.
  std::atomic<std::uint32_t> landings = 0;

  /// Never held while planning, compiling, allocating or launching.
  SpinLock lock;
  Node* pending = nullptr;
  int pending_count = 0;
  std::size_t pinned_bytes = 0;
  std::uint64_t visits = 0;
  std::vector<std::unique_ptr<Capture>> spare_captures;

 private:
  void detach(Node& node);
  void drain();

  std::vector<void*> spare_nodes_;
  std::vector<Node*> unreferenced_;
};

/// Evaluates every pending node that has a handle.
void evaluate_everything(DeviceGraph& graph);
/// Evaluates the nodes that `find` lists. It runs under the graph's lock, and may run again.
void evaluate_found(DeviceGraph& graph, const std::function<void(std::vector<Node*>&)>& find);
/// Evaluates `node` with `place` as its memory, unless it is stored already.
void evaluate_at(Node& node, runtime::Region place);

}  // namespace kiln::graph
