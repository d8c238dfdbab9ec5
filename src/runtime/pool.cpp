#include "runtime/pool.hpp"

#include <algorithm>
#include <bit>

#include "core/bits.hpp"
#include "core/fail.hpp"
#include "core/settings.hpp"
#include "runtime/device_context.hpp"

namespace kiln::runtime {
namespace {

/// A huge page on the CPU, and the step in which CUDA maps memory.
constexpr std::size_t slab_bytes = std::size_t{2} << 20;
constexpr std::size_t most_recent = 32;

const char* name_of(MemoryKind kind) {
  return kind == MemoryKind::device ? "" : (kind == MemoryKind::pinned ? "pinned " : "unified ");
}

}  // namespace

Address locate_sourced(DeviceContext& device, MemorySource& source, void* handle,
                       std::size_t bytes) {
  if (handle == nullptr) return 0;
  try {
    if (device.driver->has_pointers() && std::bit_cast<Address>(handle) % memory_alignment != 0)
      fail("a MemorySource gave {}, which is not aligned to {} bytes", handle, memory_alignment);
    return device.driver->locate({handle}, bytes, MemoryKind::device);
  } catch (...) {
    source.deallocate(handle, bytes);
    throw;
  }
}

// Under KILN_CHECK each block is an allocation of its own, whose ends sanitizers can see.
Pool::Pool(DeviceContext& device, MemoryKind kind)
    : device_(device),
      kind_(kind),
      can_split_(device.driver->has_pointers() && !settings().check),
      heap_(can_split_) {
  recent_.reserve(most_recent);
}

Allocation Pool::allocate(std::size_t bytes, Timeline* timeline, Lifetime lifetime) {
  Block* block = nullptr;
  if (bytes <= (kind_ == MemoryKind::device ? device_.info.memory_bytes : SIZE_MAX / 64)) {
    // Blocks that cannot be split come in fewer sizes, so that they fit more often.
    const std::size_t step =
        std::max(can_split_ ? 0 : std::bit_floor(bytes) / 16, memory_alignment);
    const std::size_t size = round_up(std::max<std::size_t>(bytes, 1), step);
    block = take_recent(size, timeline);
    if (block == nullptr) block = take_slowly(request_for(size, timeline, lifetime));
  }
  if (block == nullptr) {
    const std::lock_guard lock(lock_);
    const bool is_limited = limit_ < device_.info.memory_bytes;
    fail<OutOfMemory>(
        "out of {}memory on {}: {} bytes requested, {} in use, {} {}; drop some tensors or use "
        "smaller ones",
        name_of(kind_), device_.info.id, bytes, in_use_,
        is_limited ? "the limit is" : "the device has",
        std::min(limit_, device_.info.memory_bytes));
  }
  block->begin(timeline);
  return Allocation(block);
}

Block* Pool::count_in(Block* block) {
  if (block != nullptr) peak_ = std::max(peak_, in_use_ += block->bytes);
  return block;
}

Block* Pool::take_recent(std::size_t bytes, const Timeline* timeline) {
  const std::lock_guard lock(lock_);
  for (auto next = recent_.end(); next != recent_.begin();) {
    Block* block = *--next;
    if (block->bytes != bytes || !Heap::is_ready(*block, timeline)) continue;
    recent_.erase(next);
    return count_in(block);
  }
  return nullptr;
}

void Pool::flush_recent() {
  for (Block* block : recent_) heap_.put(block);
  recent_.clear();
}

Block* Pool::take_free(const Heap::Request& request) {
  const std::lock_guard lock(lock_);
  flush_recent();
  return count_in(heap_.take(request));
}

Heap::Request Pool::request_for(std::size_t bytes, const Timeline* timeline, Lifetime lifetime) {
  if (!can_split_) return {bytes, timeline, bytes + bytes / 8};
  if (lifetime == Lifetime::brief) return {bytes, timeline};
  const std::size_t largest = std::max(4 * bytes, slab_bytes);
  return {bytes, timeline, largest,
          std::min(round_up(bytes + stats().peak / 8, slab_bytes), largest)};
}

Block* Pool::take_slowly(const Heap::Request& request) {
  if (Block* block = take_free(request)) return block;

  device_.require_usable();
  device_.retired.collect();
  std::unique_lock lock(lock_);
  const std::vector<Fence> pending = heap_.pending_fences(request.timeline);
  lock.unlock();
  for (const Fence& fence : pending) fence.poll();
  lock.lock();
  heap_.merge_all(false);
  if (Block* block = count_in(heap_.take(request))) return block;

  // Ever-changing sizes would otherwise pile up segments that fit nothing. A fifth leaves a margin
  // for
  // the holes in segments that cannot go.
  const std::size_t segment_bytes =
      can_split_ ? round_up(request.bytes, slab_bytes) : request.bytes;
  const std::size_t needed = std::max(peak_, in_use_ + request.bytes);
  const std::size_t most = std::max(needed + needed / 5, 8 * slab_bytes);
  const std::size_t excess = std::max(held_ + segment_bytes, most) - most;
  lock.unlock();
  const Heap::Request anywhere =
      can_split_ ? Heap::Request{request.bytes, request.timeline} : request;
  if (excess > 0 && !shed(excess, false, request.timeline)) {
    if (Block* block = take_free(anywhere)) return block;
  }
  if (Block* block = grow(segment_bytes, request.bytes)) return block;

  device_.trim();
  if (Block* block = take_free(anywhere)) return block;
  return grow(request.bytes, request.bytes);
}

Block* Pool::grow(std::size_t segment_bytes, std::size_t bytes) {
  std::unique_lock lock(lock_);
  if (held_ + segment_bytes > limit_) return nullptr;
  held_ += segment_bytes;
  const std::shared_ptr<MemorySource> source = source_;
  auto segment = std::make_unique<Segment>(Segment{segment_bytes, {}, ++segments_made_});
  lock.unlock();

  auto block = std::make_unique<Block>(device_, kind_);
  const auto count_out = [&] {
    lock.lock();
    held_ -= segment_bytes;
  };
  Driver& driver = *device_.driver;
  // OpenCL's memory may be less aligned on the host than on the device.
  const std::size_t padding =
      kind_ != MemoryKind::device && !driver.has_pointers() ? memory_alignment : 0;
  Memory memory;
  try {
    memory = source ? Memory{source->allocate(segment_bytes)}
                    : driver.allocate(segment_bytes + padding, kind_);
    if (source) block->address = locate_sourced(device_, *source, memory.handle, segment_bytes);
    if (!source && memory.handle != nullptr)
      block->address = driver.locate(memory, segment_bytes + padding, kind_);
  } catch (...) {
    count_out();
    lock.unlock();
    if (!source && memory.handle != nullptr) driver.free(memory, kind_);
    throw;
  }
  if (memory.handle == nullptr) {
    count_out();
    return nullptr;
  }
  segment->release = [&driver, source, memory, segment_bytes, kind = kind_,
                      address = block->address] {
    driver.forget(address);
    source ? source->deallocate(memory.handle, segment_bytes) : driver.free(memory, kind);
  };
  const std::size_t lead = padding > 0 ? (0 - std::bit_cast<Address>(memory.host)) % padding : 0;
  block->address += lead;
  block->host = static_cast<std::byte*>(memory.host) + lead;
  block->bytes = segment_bytes;
  block->pool = this;
  block->segment = segment.release();
  lock.lock();
  heap_.shrink(*block, bytes);
  return count_in(block.release());
}

void Pool::release(Block* block) noexcept {
  const std::lock_guard lock(lock_);
  in_use_ -= block->bytes;
  if (recent_.size() == most_recent) flush_recent();
  recent_.push_back(block);
}

bool Pool::shed(std::size_t bytes, bool waits_for_others, const Timeline* timeline) {
  std::unique_lock lock(lock_);
  const std::vector<Block*> blocks = heap_.take_segments(bytes, [&](const Block& block) {
    return waits_for_others || Heap::is_ready(block, timeline);
  });
  lock.unlock();
  std::exception_ptr failure;
  for (Block* each : blocks) {
    const std::unique_ptr<Block> block(each);
    const std::unique_ptr<Segment> segment(block->segment);
    try {
      for (const Fence& use : block->uses) use.synchronize();
      segment->release();
    } catch (const Error&) {
      failure = std::current_exception();
    }
    const std::lock_guard counting(lock_);
    held_ -= segment->bytes;
    bytes -= std::min(bytes, segment->bytes);
  }
  if (failure) std::rethrow_exception(failure);
  return bytes == 0;
}

void Pool::trim() {
  std::unique_lock lock(lock_);
  flush_recent();
  const std::vector<Fence> pending = heap_.pending_fences(nullptr);
  lock.unlock();
  for (const Fence& fence : pending) fence.synchronize();
  lock.lock();
  heap_.merge_all(true);
  lock.unlock();
  shed(SIZE_MAX, true, nullptr);
}

MemoryStats Pool::stats() {
  const std::lock_guard lock(lock_);
  return {in_use_, held_ - in_use_, peak_};
}

void Pool::reset_peak() {
  const std::lock_guard lock(lock_);
  peak_ = in_use_;
}

void Pool::set_limit(std::size_t bytes) {
  std::unique_lock lock(lock_);
  limit_ = bytes;
  const bool is_over = held_ > limit_;
  lock.unlock();
  if (is_over) trim();
}

void Pool::set_source(std::shared_ptr<MemorySource> source) {
  trim();
  const std::lock_guard lock(lock_);
  source_.swap(source);
}

}  // namespace kiln::runtime
