#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "kiln/runtime/memory.hpp"
#include "runtime/backend.hpp"

namespace kiln::runtime {

class Pool;

struct Block {
  /// A queue that has used the block and, once the block is free, the end of that use.
  struct Use {
    std::shared_ptr<Queue> queue;
    std::shared_ptr<Marker> end;
  };

  Pool* pool;
  Address address;
  int size_class;
  std::vector<Use> uses;
};

/// Caches a device's memory in size classes. A freed block is reused at once by the one queue that
/// used it, and by others when that queue has got past the free.
class Pool {
 public:
  Pool(Driver& driver, std::shared_ptr<Queue> default_queue, const DeviceInfo& device)
      : driver_(driver), default_queue_(std::move(default_queue)), device_(device) {}

  /// Ready in the order of `queue`. Throws `OutOfMemory` only after giving back what is cached.
  Allocation allocate(std::size_t bytes, const std::shared_ptr<Queue>& queue);
  /// Notes that `queue` has work on the block.
  void note_use(Block& block, const std::shared_ptr<Queue>& queue);
  void release(Block* block) noexcept;

  MemoryStats stats();
  void set_limit(std::size_t bytes);
  void trim();

 private:
  static constexpr int class_count = 512;

  Block* take_cached(int size_class, const std::shared_ptr<Queue>& queue);
  Block* take_new(int size_class, const std::shared_ptr<Queue>& queue);

  Driver& driver_;
  std::shared_ptr<Queue> default_queue_;
  const DeviceInfo& device_;
  std::mutex mutex_;
  std::array<std::vector<Block*>, class_count> cached_;
  MemoryStats stats_;
  std::size_t limit_ = no_memory_limit;
};

}  // namespace kiln::runtime
