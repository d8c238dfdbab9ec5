#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kiln/runtime/device.hpp"

namespace kiln {

struct MemoryStats {
  std::size_t in_use = 0;  ///< Bytes held by live buffers and tensors.
  std::size_t cached = 0;  ///< Bytes that the pool keeps for reuse.
  std::size_t peak = 0;    ///< The largest `in_use` so far.
};

MemoryStats memory_stats(Device device = default_device());

inline constexpr std::size_t no_memory_limit = SIZE_MAX;

/// Caps `in_use + cached`. An allocation that cannot fit throws `OutOfMemory`.
void set_memory_limit(std::size_t bytes, Device device = default_device());

/// Gives the pool's cached memory back to the system.
void trim_memory(Device device = default_device());

namespace runtime {

struct Block;

/// Owns one block of a device's pool, and returns it in stream order.
class Allocation {
 public:
  Allocation() = default;
  explicit Allocation(Block* block) : block_(block) {}
  Allocation(Allocation&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Allocation& operator=(Allocation other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Allocation() {
    if (block_ != nullptr) release(block_);
  }

  Block* block() const { return block_; }

 private:
  static void release(Block* block) noexcept;

  Block* block_ = nullptr;
};

}  // namespace runtime
}  // namespace kiln
