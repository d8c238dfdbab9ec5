#include "kiln/runtime/allocators.hpp"

#include <bit>
#include <map>
#include <mutex>
#include <tuple>

#include "core/bits.hpp"
#include "core/fail.hpp"
#include "runtime/device_context.hpp"

namespace kiln {
namespace {

using runtime::Address;
using runtime::Block;

/// Where the user's pointers into a block start.
Address start_of(const Block& block) {
  return block.host != nullptr ? std::bit_cast<Address>(block.host) : block.address;
}

/// What one pool has lent, by the pointer to its start. It is also that pool's `std::pmr` face.
class Lender final : public std::pmr::memory_resource {
 public:
  static Lender& of(Device device, MemoryKind kind) {
    static auto* const all = new std::map<std::pair<int, MemoryKind>, Lender>;
    static constinit std::mutex mutex;
    const std::lock_guard lock(mutex);
    return all->try_emplace({device.context().ordinal, kind}, device.context(), kind).first->second;
  }

  Lender(runtime::DeviceContext& device, MemoryKind kind) : device_(device), kind_(kind) {}

  void* lend(std::size_t bytes, std::size_t alignment, runtime::Timeline* timeline) {
    const bool is_aligned = alignment <= memory_alignment;
    const std::size_t padded = is_aligned || bytes > SIZE_MAX / 2 ? bytes : bytes + alignment;
    runtime::Allocation memory = device_.pool(kind_).allocate(padded, timeline);
    const Address start = start_of(*memory.block());
    const std::lock_guard lock(mutex_);
    lent_.emplace(start, std::move(memory));
    return std::bit_cast<void*>(round_up(start, alignment));
  }

  void take_back(const void* pointer) noexcept {
    const std::lock_guard lock(mutex_);
    if (const auto found = holding(pointer); found != lent_.end()) lent_.erase(found);
  }

  runtime::Region find(const void* pointer, std::size_t count, std::size_t element_bytes) {
    const std::lock_guard lock(mutex_);
    if (const auto found = holding(pointer); found != lent_.end()) {
      Block* block = found->second.block();
      const std::size_t offset = std::bit_cast<Address>(pointer) - found->first;
      if (count <= (block->bytes - offset) / element_bytes)
        return {block, offset, count * element_bytes};
    }
    fail("span: {} elements at {} are not within memory that this kind of allocator gave for {}",
         count, pointer, device_.info.id);
  }

 private:
  using Lent = std::map<Address, runtime::Allocation>;

  Lent::iterator holding(const void* pointer) {
    const auto address = std::bit_cast<Address>(pointer);
    auto found = lent_.upper_bound(address);
    if (found == lent_.begin()) return lent_.end();
    --found;
    return address - found->first < found->second.block()->bytes ? found : lent_.end();
  }

  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    return lend(bytes, alignment, nullptr);
  }
  void do_deallocate(void* pointer, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    take_back(pointer);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  runtime::DeviceContext& device_;
  MemoryKind kind_;
  std::mutex mutex_;
  Lent lent_;
};

}  // namespace

void* runtime::lend(std::size_t count, std::size_t element_bytes, std::size_t alignment,
                    const Stream& stream, MemoryKind kind) {
  const std::size_t bytes = count > SIZE_MAX / element_bytes ? SIZE_MAX : count * element_bytes;
  return Lender::of(stream.device(), kind)
      .lend(bytes, alignment, kind == MemoryKind::device ? &stream.timeline() : nullptr);
}

void runtime::take_back(const void* pointer, Device device, MemoryKind kind) noexcept {
  Lender::of(device, kind).take_back(pointer);
}

runtime::Region runtime::find_lent(const void* pointer, std::size_t count,
                                   std::size_t element_bytes, Device device, MemoryKind kind) {
  return count == 0 ? Region() : Lender::of(device, kind).find(pointer, count, element_bytes);
}

std::pmr::memory_resource* pinned_resource(Device device) {
  return &Lender::of(device, MemoryKind::pinned);
}
std::pmr::memory_resource* unified_resource(Device device) {
  return &Lender::of(device, MemoryKind::unified);
}

}  // namespace kiln
