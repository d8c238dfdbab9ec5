#include "runtime/heap.hpp"

#include <algorithm>
#include <tuple>

namespace kiln::runtime {
namespace {

/// Whether merging leaves each part as soon available as it was, to the stream that freed it.
bool agree(Block& a, Block& b) {
  for (Block* block : {&a, &b}) std::erase_if(block->uses, std::mem_fn(&Fence::is_known_done));
  if (a.uses.size() + b.uses.size() <= 1) return true;
  return a.uses.size() == 1 && b.uses.size() == 1 && a.uses[0].timeline == b.uses[0].timeline;
}

void absorb_next(Block& block) {
  const std::unique_ptr<Block> next(block.after);
  block.bytes += next->bytes;
  block.after = next->after;
  if (block.after != nullptr) block.after->before = &block;
  for (const Fence& fence : next->uses) add_fence(block.uses, fence);
}

}  // namespace

bool Heap::Smaller::operator()(const Block* a, const Block* b) const {
  return std::tie(a->bytes, a->segment->serial, a->address) <
         std::tie(b->bytes, b->segment->serial, b->address);
}

bool Heap::is_ready(const Block& block, const Timeline* timeline) {
  return std::ranges::all_of(block.uses, [&](const Fence& use) {
    return use.timeline.get() == timeline || use.is_known_done();
  });
}

Block* Heap::take(const Request& request) {
  for (auto found = free_.lower_bound(request.bytes);
       found != free_.end() && (*found)->bytes <= request.largest_segment; ++found) {
    Block* block = *found;
    const std::size_t whole = block->segment->bytes;
    if (whole > (block->bytes == whole ? request.largest_idle_segment : request.largest_segment) ||
        !is_ready(*block, request.timeline))
      continue;
    free_.erase(found);
    block->is_free = false;
    shrink(*block, request.bytes);
    return block;
  }
  return nullptr;
}

void Heap::shrink(Block& block, std::size_t bytes) {
  if (!can_split_ || block.bytes == bytes) return;
  auto* rest = new Block(block.device, block.kind);
  rest->address = block.address + bytes;
  rest->host = block.host != nullptr ? block.host + bytes : nullptr;
  rest->bytes = std::exchange(block.bytes, bytes) - bytes;
  rest->uses = block.uses;
  rest->pool = block.pool;
  rest->segment = block.segment;
  rest->before = &block;
  rest->after = std::exchange(block.after, rest);
  if (rest->after != nullptr) rest->after->before = rest;
  put(rest);
}

Block* Heap::merge(Block* block, bool across_streams) {
  const auto joins = [&](Block* other) {
    if (other == nullptr || !other->is_free || !(agree(*block, *other) || across_streams))
      return false;
    free_.erase(other);
    return true;
  };
  while (joins(block->before)) absorb_next(*(block = block->before));
  while (joins(block->after)) absorb_next(*block);
  return block;
}

void Heap::put(Block* block) {
  block->is_free = true;
  free_.insert(merge(block, false));
}

void Heap::merge_all(bool across_streams) {
  // Only the first of each run, since merging deletes the others.
  std::vector<Block*> firsts;
  for (Block* block : free_) {
    if (block->after != nullptr && block->after->is_free &&
        (block->before == nullptr || !block->before->is_free))
      firsts.push_back(block);
  }
  for (Block* block : firsts) {
    for (; block != nullptr && block->is_free; block = block->after) {
      free_.erase(block);
      block = merge(block, across_streams);
      free_.insert(block);
    }
  }
}

std::vector<Fence> Heap::pending_fences(const Timeline* timeline) const {
  std::vector<Fence> fences;
  for (const Block* block : free_) {
    for (const Fence& use : block->uses) {
      if (use.timeline.get() != timeline && !use.is_known_done()) add_fence(fences, use);
    }
  }
  return fences;
}

std::vector<Block*> Heap::take_segments(std::size_t bytes,
                                        const std::function<bool(const Block&)>& may_go) {
  std::vector<Block*> taken;
  std::size_t total = 0;
  for (auto next = free_.end(); next != free_.begin() && total < bytes;) {
    Block* block = *--next;
    if (block->bytes != block->segment->bytes || !may_go(*block)) continue;
    total += block->bytes;
    taken.push_back(block);
    next = free_.erase(next);
  }
  return taken;
}

}  // namespace kiln::runtime
