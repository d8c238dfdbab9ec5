#include <algorithm>
#include <mutex>

#include "graph/device_graph.hpp"

namespace kiln::graph {
namespace {

// The bounds on work that is recorded and never read.
constexpr int most_depth = 1024;
constexpr int most_pending_nodes = 16384;
constexpr std::size_t most_pinned_bytes = std::size_t{1} << 30;

void describe(Use& use, const View& view, const Shape& domain) {
  const int missing = domain.rank() - view.shape.rank();
  bool is_dense = view.offset == 0;
  std::int64_t count = 1;
  for (int axis = domain.rank() - 1; axis >= 0; --axis) {
    const bool moves = axis >= missing && view.shape.begin()[axis - missing] != 1;
    const std::int64_t size = domain.begin()[axis];
    use.strides[axis] = moves ? view.strides[axis - missing] : 0;
    is_dense = is_dense && (size == 1 || use.strides[axis] == count);
    count *= size;
  }
  use.offset = view.offset;
  use.is_dense = is_dense && count == use.source->count && use.user->operation.kind != Kind::matmul;
}

/// A deep chain is cut on its own, which leaves the plans of a loop that it hangs off as they are.
void keep_within_bounds(DeviceGraph& graph, std::span<const Input> inputs,
                        std::unique_lock<SpinLock>& lock) {
  if (graph.pending_count >= most_pending_nodes ||
      graph.pinned_bytes > std::min(most_pinned_bytes, graph.device.info.memory_bytes / 8)) {
    lock.unlock();
    evaluate_everything(graph);
    lock.lock();
  }
  for (const Input& input : inputs) {
    Node* source = input.view != nullptr ? input.view->node.get() : nullptr;
    if (source == nullptr || source->depth < most_depth || source->operation.kind == Kind::argument)
      continue;
    lock.unlock();
    evaluate({&source, 1});
    lock.lock();
  }
}

template <class Write>
Handle make_stored(Device device, DType type, std::int64_t count, Write write) {
  DeviceGraph& graph = DeviceGraph::of(device);
  runtime::Allocation memory;
  if (const std::size_t bytes = static_cast<std::size_t>(count) * size_of(type); bytes > 0) {
    const Stream& stream = current_stream(device);
    stream.timeline().refuse_capture("make a tensor");
    memory = graph.device.pool().allocate(bytes, &stream.timeline());
    write({memory.block(), 0, bytes}, stream);
    memory.block()->publish();
  }
  const std::lock_guard lock(graph.lock);
  Node* node = graph.create({Kind::stored, type}, count);
  node->handles.store(1, std::memory_order_relaxed);
  node->address = count > 0 ? memory.block()->address : 0;
  node->memory = std::move(memory);
  return Handle(node);
}

}  // namespace

Handle record(Device device, const Operation& operation, const Shape& domain, std::int64_t count,
              std::span<const Input> inputs) {
  DeviceGraph& graph = DeviceGraph::of(device);
  std::unique_lock lock(graph.lock);
  keep_within_bounds(graph, inputs, lock);
  Node* node = graph.create(operation, count);
  node->handles.store(1, std::memory_order_relaxed);
  node->domain = domain;
  node->thread = this_thread();
  for (const Input& input : inputs) {
    Node* source = input.view != nullptr ? input.view->node.get()
                                         : graph.create({Kind::scalar, input.type}, 1);
    Use& use = node->input_slots[node->input_count++];
    use.source = source;
    use.user = node;
    use.next = std::exchange(source->uses, &use);
    use.link = &source->uses;
    if (use.next != nullptr) use.next->link = &use.next;
    ++source->use_count;
    node->depth = std::max(node->depth, source->depth + 1);
    if (input.view != nullptr) {
      describe(use, *input.view, domain);
    } else {
      source->scalar_bits = input.bits;
      use.is_dense = true;
    }
  }
  return Handle(node);
}

Handle upload(Device device, DType type, std::int64_t count, const void* values) {
  return make_stored(device, type, count, [&](runtime::Region to, const Stream& stream) {
    runtime::upload(values, to.bytes, to, &stream);
  });
}

Handle copy_to(Device device, DType type, runtime::Region from) {
  return make_stored(
      device, type, static_cast<std::int64_t>(from.bytes / size_of(type)),
      [&](runtime::Region to, const Stream& stream) { runtime::copy(from, to, &stream); });
}

}  // namespace kiln::graph
