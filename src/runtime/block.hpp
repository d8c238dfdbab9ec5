#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "core/spin_lock.hpp"
#include "runtime/timeline.hpp"

namespace kiln::runtime {

class Pool;
struct Segment;

enum class Access : std::uint8_t { read, write };

/// Memory on a device, and the streams that have used it.
struct Block {
  Block(DeviceContext& context, MemoryKind memory_kind) : device(context), kind(memory_kind) {}

  /// Starts a life with one reference, in the order of `timeline`. Null means ready for the host.
  void begin(Timeline* timeline);
  /// Ends it: `uses` becomes the points after which nothing touches the memory.
  void end();

  /// Before work on `timeline` touches it. A stream's first use waits until the block is published.
  void use(Timeline& timeline, Access access) {
    if (&timeline != home || is_shared.load(std::memory_order_acquire))
      use_slowly(timeline, access);
  }
  /// Its first contents are queued on its home.
  void publish() {
    if (home != nullptr) published.store(home->now(), std::memory_order_release);
  }
  /// Makes `timeline` wait for all work on it so far.
  void follow_users(Timeline& timeline);
  /// Makes the host wait for that.
  void await_users(Access access);
  /// After the host has read it: passes on what kernels have reported on the streams that used it.
  void deliver_reports();
  /// Whether only work on `timeline`, through one reference, can see its contents.
  bool is_private_to(const Timeline& timeline) const;

  DeviceContext& device;
  const MemoryKind kind;
  Address address = 0;
  std::byte* host = nullptr;
  std::size_t bytes = 0;
  std::atomic<int> references = 0;

  /// The stream that allocated it.
  Timeline* home = nullptr;
  std::atomic<Timeline::Ticket> published = 0;
  /// Every use needs a closer look: tensors and other code both see it, or its home is capturing.
  std::atomic<bool> is_shared = false;
  std::atomic<bool> has_guests = false;
  /// Set while tensors share it with writers, whose streams are then all kept in order.
  std::atomic<void (*)(Block&)> queue_readers = nullptr;
  SpinLock lock;
  /// Guarded by `lock` while it lives. The tickets count only after `end`.
  std::vector<Fence> uses;

  // For a pool's block.
  Pool* pool = nullptr;
  Segment* segment = nullptr;
  Block* before = nullptr;
  Block* after = nullptr;
  bool is_free = false;

  /// For any other.
  std::function<void()> release;

 private:
  void use_slowly(Timeline& timeline, Access access);
  std::vector<Fence> users_now();
};

/// Blocks from outside the pools, from their last reference until their work is done.
class RetiredBlocks {
 public:
  void add(Block* block) noexcept;
  /// Releases those that are done.
  void collect(bool waits = false);

 private:
  std::mutex mutex_;
  std::vector<Block*> blocks_;
  std::atomic<std::size_t> count_ = 0;
};

/// A block without memory. `release` is called, and destroyed, after the last work that used it.
Allocation hold_until_done(Timeline& timeline, std::function<void()> release);

}  // namespace kiln::runtime
