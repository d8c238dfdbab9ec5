#include "graph/device_graph.hpp"

#include <array>
#include <mutex>

namespace kiln::graph {
namespace {

std::size_t bytes_of(const Node& node) {
  return static_cast<std::size_t>(node.count) * size_of(node.operation.type);
}

bool is_garbage(const Node& node) {
  return node.use_count == 0 && node.handles.load(std::memory_order_relaxed) == 0 &&
         !node.is_in_flight;
}

}  // namespace

DeviceGraph& DeviceGraph::of(Device device) {
  static constinit std::array<std::atomic<DeviceGraph*>, runtime::max_open_devices> graphs{};
  std::atomic<DeviceGraph*>& graph = graphs[device.context().ordinal];
  if (graph == nullptr) {
    DeviceGraph* none = nullptr;
    auto* created = new DeviceGraph(device.context());
    if (!graph.compare_exchange_strong(none, created)) delete created;
  }
  return *graph;
}

Node* DeviceGraph::create(const Operation& operation, std::int64_t count) {
  if (spare_nodes_.empty()) spare_nodes_.push_back(operator new(sizeof(Node)));
  auto* node = new (spare_nodes_.back()) Node(*this, operation, count);
  spare_nodes_.pop_back();
  if (operation.kind > Kind::scalar) {
    node->next = std::exchange(pending, node);
    node->link = &pending;
    if (node->next != nullptr) node->next->link = &node->next;
    ++pending_count;
  }
  return node;
}

void DeviceGraph::detach(Node& node) {
  if (node.link == nullptr) return;
  *node.link = node.next;
  if (node.next != nullptr) node.next->link = node.link;
  node.link = nullptr;
  --pending_count;
  for (Use& use : node.inputs()) {
    *use.link = use.next;
    if (use.next != nullptr) use.next->link = use.link;
    --use.source->use_count;
    if (is_garbage(*use.source)) unreferenced_.push_back(use.source);
  }
  node.input_count = 0;
}

// A loop and not recursion, as a chain of nodes can be any length.
void DeviceGraph::drain() {
  while (!unreferenced_.empty()) {
    Node* node = unreferenced_.back();
    unreferenced_.pop_back();
    detach(*node);
    if (node->is_pinned) pinned_bytes -= bytes_of(*node);
    node->~Node();
    constexpr std::size_t most_spare_nodes = 4096;
    spare_nodes_.size() < most_spare_nodes ? spare_nodes_.push_back(node) : operator delete(node);
  }
}

void DeviceGraph::mark_stored(Node& node, runtime::Allocation memory, runtime::Address address,
                              Origin origin) {
  node.operation.kind = Kind::stored;
  node.memory = std::move(memory);
  node.address = address;
  node.origin = std::move(origin);
  node.depth = 0;
  detach(node);
  drain();
}

void DeviceGraph::collect(Node& node) {
  if (is_garbage(node)) {
    unreferenced_.push_back(&node);
    drain();
  } else if (node.is_stored() && !node.is_pinned &&
             node.handles.load(std::memory_order_relaxed) == 0) {
    node.is_pinned = true;
    pinned_bytes += bytes_of(node);
  }
}

void Handle::retain(Node* node) noexcept { node->handles.fetch_add(1, std::memory_order_relaxed); }

void Handle::release(Node* node) noexcept {
  // The last handle goes under the lock, so that whoever holds it sees a count of zero as final.
  for (int count = node->handles.load(std::memory_order_acquire); count > 1;) {
    if (node->handles.compare_exchange_weak(count, count - 1, std::memory_order_acq_rel)) return;
  }
  DeviceGraph& graph = *node->graph;
  const std::lock_guard lock(graph.lock);
  node->handles.store(0, std::memory_order_relaxed);
  graph.collect(*node);
}

DType type_of(const Node& node) { return node.operation.type; }
Device device_of(const Node& node) { return Device(node.graph->device); }
std::int64_t count_of(const Node& node) { return node.count; }

}  // namespace kiln::graph
