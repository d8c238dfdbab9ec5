#include "kiln/runtime/memory.hpp"

#include "core/fail.hpp"
#include "kiln/runtime/vector.hpp"
#include "runtime/device_context.hpp"

namespace kiln {
namespace {

using runtime::DeviceContext;

class SystemSource final : public MemorySource {
 public:
  explicit SystemSource(DeviceContext& device) : device_(device) {}

  void* allocate(std::size_t bytes) override {
    device_.require_usable();
    return device_.driver->allocate(bytes, MemoryKind::device).handle;
  }
  void deallocate(void* memory, std::size_t /*bytes*/) noexcept override {
    try {
      if (device_.is_usable()) device_.driver->free({memory}, MemoryKind::device);
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the next call reports it
    }
  }

 private:
  DeviceContext& device_;
};

runtime::Allocation allocate_from(const std::shared_ptr<MemorySource>& source, std::size_t bytes,
                                  runtime::Timeline& timeline) {
  DeviceContext& device = timeline.device;
  runtime::Allocation memory = runtime::hold_until_done(timeline, {});
  // A source that rounds sizes up would wrap around.
  const bool is_possible = bytes <= SIZE_MAX / 2;
  void* handle = is_possible ? source->allocate(bytes) : nullptr;
  if (handle == nullptr && is_possible) {
    device.trim();
    handle = source->allocate(bytes);
  }
  if (handle == nullptr)
    fail<OutOfMemory>("out of memory on {}: the MemorySource has no room for {} bytes",
                      device.info.id, bytes);
  runtime::Block& block = *memory.block();
  block.address = runtime::locate_sourced(device, *source, handle, bytes);
  block.bytes = bytes;
  block.release = [&device, source, handle, bytes, address = block.address] {
    device.driver->forget(address);
    source->deallocate(handle, bytes);
  };
  return memory;
}

}  // namespace

runtime::Allocation runtime::allocate(std::size_t count, std::size_t element_bytes,
                                      const Placement& placement) {
  if (count == 0) return {};
  const std::size_t bytes = count > SIZE_MAX / element_bytes ? SIZE_MAX : count * element_bytes;
  Timeline& timeline = placement.stream.timeline();
  if (placement.source) return allocate_from(placement.source, bytes, timeline);
  return timeline.device.pool(placement.kind).allocate(bytes, &timeline);
}

void runtime::publish(Block* block) {
  if (block != nullptr) block->publish();
}

void runtime::follow_users(Block* block, const Stream& stream) {
  if (block != nullptr) block->follow_users(stream.timeline());
}

MemoryStats memory_stats(Device device, MemoryKind kind) {
  DeviceContext& context = device.context();
  context.require_usable();
  MemoryStats stats = context.pool(kind).stats();
  const MemoryStats own = context.pool().stats();
  stats.total = context.info.memory_bytes;
  stats.free = context.driver->free_bytes().value_or(
      stats.total - std::min(stats.total, own.in_use + own.cached));
  return stats;
}

void reset_peak_memory(Device device, MemoryKind kind) { device.context().pool(kind).reset_peak(); }

void set_memory_limit(std::size_t bytes, Device device, MemoryKind kind) {
  device.context().pool(kind).set_limit(bytes);
}

void trim_memory(Device device) { device.context().trim(); }

std::shared_ptr<MemorySource> system_memory_source(Device device) {
  return std::make_shared<SystemSource>(device.context());
}

void set_memory_source(std::shared_ptr<MemorySource> source, Device device) {
  if (!source)
    fail("set_memory_source: the source is null; pass system_memory_source() for the driver's");
  device.context().pool().set_source(std::move(source));
}

}  // namespace kiln
