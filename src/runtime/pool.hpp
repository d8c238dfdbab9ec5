#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/heap.hpp"

namespace kiln::runtime {

enum class Lifetime : std::uint8_t {
  unknown,
  brief,  ///< Freed before the call that allocates it returns.
};

/// Caches one kind of a device's memory. A freed block is reused at once by the one stream that
/// used it, and by others when that stream has got past the free. Freeing never calls the driver.
class Pool {
 public:
  Pool(DeviceContext& device, MemoryKind kind);

  /// Ready in the order of `timeline`, or for the host if that is null. Throws `OutOfMemory` only
  /// after giving back what is cached.
  Allocation allocate(std::size_t bytes, Timeline* timeline, Lifetime lifetime = Lifetime::unknown);
  void release(Block* block) noexcept;

  /// Without the device's free and total bytes.
  MemoryStats stats();
  void reset_peak();
  void set_limit(std::size_t bytes);
  void set_source(std::shared_ptr<MemorySource> source);
  void trim();

 private:
  Block* take_recent(std::size_t bytes, const Timeline* timeline);
  Heap::Request request_for(std::size_t bytes, const Timeline* timeline, Lifetime lifetime);
  Block* take_slowly(const Heap::Request& request);
  Block* take_free(const Heap::Request& request);
  /// Allocates a segment of `segment_bytes`, and returns a block at its start.
  Block* grow(std::size_t segment_bytes, std::size_t bytes);
  /// Gives back whole free segments, and returns whether they had `bytes`.
  bool shed(std::size_t bytes, bool waits_for_others, const Timeline* timeline);
  // These need `lock_`.
  void flush_recent();
  Block* count_in(Block* block);

  DeviceContext& device_;
  const MemoryKind kind_;
  const bool can_split_;

  SpinLock lock_;
  /// Freed last, and not yet merged: a loop mostly asks for the same sizes again.
  std::vector<Block*> recent_;
  Heap heap_;
  std::shared_ptr<MemorySource> source_;
  std::size_t in_use_ = 0;
  std::size_t held_ = 0;
  std::size_t peak_ = 0;
  std::size_t limit_ = no_memory_limit;
  std::uint64_t segments_made_ = 0;
};

/// Throws unless the device can use what `source` gave, which it then gives back. Zero if null.
Address locate_sourced(DeviceContext& device, MemorySource& source, void* handle,
                       std::size_t bytes);

}  // namespace kiln::runtime
