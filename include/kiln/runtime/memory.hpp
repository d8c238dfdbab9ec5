#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "kiln/runtime/stream.hpp"

namespace kiln {

enum class MemoryKind : std::uint8_t {
  device,   ///< Only the device can reach it.
  pinned,   ///< Host memory that the device copies at full speed, without making the host wait.
  unified,  ///< Both can reach it: CUDA's managed memory, or OpenCL's fine-grained SVM.
};

/// Memory from Kiln's pools is aligned to this many bytes.
inline constexpr std::size_t memory_alignment = 256;

struct MemoryStats {
  std::size_t in_use = 0;  ///< Bytes held by live containers and tensors.
  std::size_t cached = 0;  ///< Bytes that the pool keeps for reuse.
  std::size_t peak = 0;    ///< The largest `in_use` so far.
  std::size_t free = 0;    ///< Bytes that the device has left. OpenCL cannot see others' use.
  std::size_t total = 0;   ///< Bytes that the device has.
};

// Each device has a pool for each kind of memory.

MemoryStats memory_stats(Device device = default_device(), MemoryKind kind = MemoryKind::device);
/// Makes the peak what is in use now.
void reset_peak_memory(Device device = default_device(), MemoryKind kind = MemoryKind::device);

inline constexpr std::size_t no_memory_limit = SIZE_MAX;

/// Caps `in_use + cached`. An allocation that cannot fit throws `OutOfMemory`.
void set_memory_limit(std::size_t bytes, Device device = default_device(),
                      MemoryKind kind = MemoryKind::device);

/// Gives the device's cached memory, of all kinds, back to the system. Waits for its last uses.
void trim_memory(Device device = default_device());

/// An allocator of device memory that a user plugs in. Any thread may call it.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  /// A pointer that is aligned to `memory_alignment`, or a `cl_mem`, that is ready for any stream.
  /// Null if there is no room.
  virtual void* allocate(std::size_t bytes) = 0;
  /// Called once no work that Kiln queued uses the memory.
  virtual void deallocate(void* memory, std::size_t bytes) noexcept = 0;
};

/// The driver's own allocator.
std::shared_ptr<MemorySource> system_memory_source(Device device = default_device());

/// Makes the pool, and so every tensor and container, take new device memory from `source`.
void set_memory_source(std::shared_ptr<MemorySource> source, Device device = default_device());

/// Where a container lives. A stream, a device or a kind of memory converts to one.
struct Placement {
  Placement() : stream(current_stream()) {}
  Placement(MemoryKind memory_kind) : stream(current_stream()), kind(memory_kind) {}
  Placement(Device device, MemoryKind memory_kind = MemoryKind::device)
      : stream(current_stream(device)), kind(memory_kind) {}
  Placement(Stream on, MemoryKind memory_kind = MemoryKind::device)
      : stream(std::move(on)), kind(memory_kind) {}
  /// Device memory straight from `from`, and not from the pool.
  Placement(Stream on, std::shared_ptr<MemorySource> from)
      : stream(std::move(on)), source(std::move(from)) {}

  Stream stream;
  MemoryKind kind = MemoryKind::device;
  std::shared_ptr<MemorySource> source;
};

namespace runtime {

struct Block;

/// A counted reference to a block of memory, which the last one frees in stream order.
class Allocation {
 public:
  Allocation() = default;
  /// Takes over a count that the caller has already added.
  explicit Allocation(Block* block) : block_(block) {}
  Allocation(Allocation&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Allocation& operator=(Allocation other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Allocation() {
    if (block_ != nullptr) release(block_);
  }

  /// Another reference to `block`, which may be null.
  static Allocation share(Block* block) noexcept;

  Block* block() const { return block_; }

 private:
  static void release(Block* block) noexcept;

  Block* block_ = nullptr;
};

}  // namespace runtime
}  // namespace kiln
