// Nodes whose memory other code can see.
#include <algorithm>
#include <set>

#include "graph/device_graph.hpp"

namespace kiln::graph {
namespace {

using runtime::Access;
using runtime::Block;

/// What schedules assume of a buffer that they read, and of one that they write.
constexpr std::size_t input_alignment = 16;
constexpr std::size_t output_alignment = 64;

/// By address, since the same memory may have been adopted twice.
bool overlaps(const Node& node, const Block& block) {
  const Block* other = node.memory.block();
  return other != nullptr && other->address < block.address + block.bytes &&
         block.address < other->address + other->bytes;
}

void queue_readers(Block& block) {
  DeviceGraph& graph = DeviceGraph::of(Device(block.device));
  evaluate_found(graph, [&](std::vector<Node*>& targets) {
    std::vector<Node*> readers;
    for (Node* node = graph.pending; node != nullptr; node = node->next) {
      if (std::ranges::any_of(node->inputs(),
                              [&](const Use& use) { return overlaps(*use.source, block); }))
        readers.push_back(node);
    }
    // What nobody holds is computed by whatever uses it.
    std::set<const Node*> seen(readers.begin(), readers.end());
    for (std::size_t i = 0; i < readers.size(); ++i) {
      if ((readers[i]->handles > 0 || readers[i]->is_in_flight) &&
          readers[i]->operation.kind != Kind::argument) {
        targets.push_back(readers[i]);
        continue;
      }
      for (const Use* use = readers[i]->uses; use != nullptr; use = use->next) {
        if (seen.insert(use->user).second) readers.push_back(use->user);
      }
    }
  });
}

}  // namespace

void share_for_writing(Block& block) {
  block.queue_readers = queue_readers;
  block.is_shared = true;
}

View share(runtime::Region region, DType type) {
  Block& block = *region.block;
  share_for_writing(block);
  const runtime::Address address = block.address + region.offset;
  const std::size_t lead = address % input_alignment;
  DeviceGraph& graph = DeviceGraph::of(Device(block.device));
  const std::lock_guard lock(graph.lock);
  Node* node = graph.create({Kind::stored, type},
                            static_cast<std::int64_t>((lead + region.bytes) / size_of(type)));
  node->handles.store(1, std::memory_order_relaxed);
  node->memory = runtime::Allocation::share(&block);
  node->address = address - lead;
  return {Handle(node), {}, {}, static_cast<std::int64_t>(lead / size_of(type))};
}

runtime::Region stored_region(Node& node, std::int64_t first, std::int64_t count) {
  Node* target = &node;
  evaluate({&target, 1});
  node.graph->faults.check(node.origin, current_stream(device_of(node)).timeline());
  if (count == 0) return {};
  const std::size_t element_bytes = size_of(node.operation.type);
  Block* block = node.memory.block();
  return {block, node.address + first * element_bytes - block->address, count * element_bytes};
}

void evaluate_into(Node& node, runtime::Region to) {
  const Stream& stream = current_stream(device_of(node));
  stream.timeline().refuse_capture("evaluate a tensor");
  queue_readers(*to.block);
  to.block->use(stream.timeline(), Access::write);
  to.block->follow_users(stream.timeline());
  // OpenCL's kernels cannot reach pinned memory.
  const bool is_reachable =
      to.block->kind != MemoryKind::pinned || to.block->device.driver->has_pointers();
  if (is_reachable && (to.block->address + to.offset) % output_alignment == 0)
    evaluate_at(node, to);
  const runtime::Region result = stored_region(node, 0, node.count);
  if (result.block != to.block) runtime::copy(result, to, &stream);
}

}  // namespace kiln::graph
