#include "runtime/pool.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"

namespace kiln::runtime {
namespace {

// Sizes are multiples of 256 bytes with four significant bits, which wastes at most an eighth.
constexpr std::size_t granule = 256;
constexpr int steps_per_octave = 8;

int class_of(std::size_t bytes) {
  const std::size_t granules = (std::max<std::size_t>(bytes, 1) - 1) / granule;
  const int shift = std::max(static_cast<int>(std::bit_width(granules)) - 4, 0);
  return shift * steps_per_octave + static_cast<int>(granules >> shift);
}

std::size_t bytes_of(int size_class) {
  const int shift = std::max(size_class / steps_per_octave - 1, 0);
  return (static_cast<std::size_t>(size_class - shift * steps_per_octave + 1) << shift) * granule;
}

}  // namespace

void Allocation::release(Block* block) noexcept { block->pool->release(block); }

Allocation Pool::allocate(std::size_t bytes, const std::shared_ptr<Queue>& queue) {
  if (bytes <= device_.memory_bytes) {
    const int size_class = class_of(bytes);
    if (Block* block = take_cached(size_class, queue)) return Allocation(block);
    // Ever-changing sizes would otherwise fill every class.
    constexpr std::size_t slack = std::size_t{64} << 20;
    if (const MemoryStats now = stats(); now.cached > 2 * now.peak + slack) trim();
    if (Block* block = take_new(size_class, queue)) return Allocation(block);
    trim();
    if (Block* block = take_new(size_class, queue)) return Allocation(block);
  }
  const std::lock_guard lock(mutex_);
  fail<OutOfMemory>(
      "out of memory on {}: {} bytes requested, {} in use, {} {}; drop some tensors or use smaller "
      "ones",
      device_.id, bytes, stats_.in_use,
      limit_ < device_.memory_bytes ? "the limit is" : "the device has",
      std::min(limit_, device_.memory_bytes));
}

Block* Pool::take_cached(int size_class, const std::shared_ptr<Queue>& queue) {
  const auto is_ready = [&](const Block* block) {
    return std::ranges::all_of(block->uses, [&](const Block::Use& use) {
      return use.queue == queue || (use.end != nullptr && use.end->is_done());
    });
  };
  const std::lock_guard lock(mutex_);
  std::vector<Block*>& list = cached_[size_class];
  const auto found = std::find_if(list.rbegin(), list.rend(), is_ready);
  if (found == list.rend()) return nullptr;
  Block* block = *found;
  list.erase(std::next(found).base());
  block->uses.resize(1);
  block->uses[0].end = nullptr;
  if (block->uses[0].queue != queue) block->uses[0].queue = queue;
  stats_.cached -= bytes_of(size_class);
  stats_.in_use += bytes_of(size_class);
  stats_.peak = std::max(stats_.peak, stats_.in_use);
  return block;
}

Block* Pool::take_new(int size_class, const std::shared_ptr<Queue>& queue) {
  const std::size_t bytes = bytes_of(size_class);
  auto block = std::make_unique<Block>(Block{this, 0, size_class, {{queue, nullptr}}});
  const std::lock_guard lock(mutex_);
  if (stats_.in_use + stats_.cached + bytes > limit_) return nullptr;
  block->address = driver_.allocate(bytes);
  if (block->address == 0) return nullptr;
  stats_.in_use += bytes;
  stats_.peak = std::max(stats_.peak, stats_.in_use);
  return block.release();
}

void Pool::note_use(Block& block, const std::shared_ptr<Queue>& queue) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(block.uses, queue, &Block::Use::queue) == block.uses.end())
    block.uses.push_back({queue, nullptr});
}

void Pool::release(Block* block) noexcept {
  // A marker costs as much as a launch, so blocks of the default queue alone go without, and stay
  // with that queue until a trim.
  if (block->uses.size() > 1 || block->uses[0].queue != default_queue_) {
    try {
      for (Block::Use& use : block->uses) use.end = use.queue->mark();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): without a marker, no other
                                    // queue takes it
    }
  }
  const std::lock_guard lock(mutex_);
  cached_[block->size_class].push_back(block);
  stats_.in_use -= bytes_of(block->size_class);
  stats_.cached += bytes_of(block->size_class);
}

MemoryStats Pool::stats() {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Pool::set_limit(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  limit_ = bytes;
  const bool is_over = stats_.in_use + stats_.cached > limit_;
  lock.unlock();
  if (is_over) trim();
}

void Pool::trim() {
  std::vector<std::unique_ptr<Block>> blocks;
  {
    const std::lock_guard lock(mutex_);
    for (std::vector<Block*>& list : cached_) {
      for (Block* block : std::exchange(list, {})) blocks.emplace_back(block);
    }
    stats_.cached = 0;
  }
  for (const std::unique_ptr<Block>& block : blocks) {
    for (const Block::Use& use : block->uses)
      use.end != nullptr ? use.end->synchronize() : use.queue->synchronize();
    driver_.free(block->address);
  }
}

}  // namespace kiln::runtime
