#include "kiln/runtime/span.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/fail.hpp"
#include "runtime/device_context.hpp"

namespace kiln::runtime {
namespace {

Address address_of(Region region) { return region.block->address + region.offset; }

/// Where the host sees the region, if it can.
std::byte* on_host(Region region) {
  const Block& block = *region.block;
  if (block.device.target.is_cpu()) return std::bit_cast<std::byte*>(address_of(region));
  return block.host != nullptr ? block.host + region.offset : nullptr;
}

/// Whether work on `device` can name the region's memory.
bool reaches(const DeviceContext& device, Region region) {
  const DeviceContext& owner = region.block->device;
  return &owner == &device || (device.target.language == ir::Language::cuda &&
                               owner.target.language == ir::Language::cuda);
}

Address use_on(const char* operation, const Stream& stream, Region region, Access access) {
  if (!reaches(stream.timeline().device, region)) {
    fail("{}: the span is on {}, and the stream on {}; use a stream of the span's device",
         operation, region.block->device.info.id, stream.device().id());
  }
  region.block->use(stream.timeline(), access);
  return address_of(region);
}

/// The stream for a call that names none, which then comes after all work on the region.
const Stream& blocking_stream(Region region) {
  const Stream& stream = stream_for(region);
  stream.timeline().refuse_capture("do a blocking copy or fill");
  region.block->follow_users(stream.timeline());
  return stream;
}

/// Whether there is anything to copy.
bool check_sizes(std::size_t from_bytes, std::size_t to_bytes) {
  if (from_bytes != to_bytes)
    fail("copy: sizes differ: {} bytes into {}; take a subspan", from_bytes, to_bytes);
  return from_bytes > 0;
}

/// A capture keeps the values as they are now.
void queue_upload(const void* from, Address to, std::size_t bytes, Timeline& timeline) {
  if (timeline.captured() == nullptr) return timeline.queue().upload(from, to, bytes);
  const Allocation staging = timeline.device.pool(MemoryKind::pinned).allocate(bytes, &timeline);
  std::memcpy(on_host({staging.block()}), from, bytes);
  timeline.queue().copy(staging.block()->address, to, bytes);
}

/// Between devices that cannot reach each other's memory.
void copy_through_host(Region from, Region to, const Stream& stream) {
  stream.timeline().refuse_capture("copy between these devices");
  from.block->use(stream.timeline(), Access::read);
  to.block->use(stream.timeline(), Access::write);
  stream.timeline().synchronize();
  // The other device's own streams may be busy with unrelated work.
  const auto stream_for = [&](Region region) {
    const Device device(region.block->device);
    return device == stream.device() || on_host(region) != nullptr ? stream : Stream(device);
  };
  const Stream reader = stream_for(from);
  const Stream writer = stream_for(to);
  if (on_host(from) != nullptr && on_host(to) != nullptr) {
    std::memcpy(on_host(to), on_host(from), to.bytes);
  } else if (on_host(from) != nullptr) {
    writer.timeline().queue().upload(on_host(from), address_of(to), to.bytes);
  } else if (on_host(to) != nullptr) {
    reader.timeline().queue().download(address_of(from), on_host(to), to.bytes);
  } else {
    std::vector<std::byte> part(std::min(to.bytes, std::size_t{4} << 20));
    for (std::size_t done = 0; done < to.bytes; done += part.size()) {
      const std::size_t bytes = std::min(part.size(), to.bytes - done);
      reader.timeline().queue().download(address_of(from) + done, part.data(), bytes);
      writer.timeline().queue().upload(part.data(), address_of(to) + done, bytes);
    }
  }
  writer.timeline().synchronize();
}

}  // namespace

const Stream& stream_for(Region region) {
  return current_stream(region.block != nullptr ? Device(region.block->device) : default_device());
}

void check_subspan(std::size_t first, std::size_t count, std::size_t size) {
  if (first > size || count > size - first)
    fail("subspan: {} elements from {} do not fit in {}", count, first, size);
}

void fill(Region to, const void* value, std::size_t value_bytes, const Stream* stream) {
  if (to.bytes == 0) return;
  if (stream == nullptr) {
    const Stream& own = blocking_stream(to);
    fill(to, value, value_bytes, &own);
    return own.timeline().synchronize();
  }
  const Address address = use_on("fill", *stream, to, Access::write);
  Timeline& timeline = stream->timeline();
  const auto* bytes = static_cast<const std::byte*>(value);
  for (const std::size_t period : {1, 2, 4}) {
    if (value_bytes % period != 0 || address % period != 0 ||
        std::memcmp(bytes, bytes + period, value_bytes - period) != 0)
      continue;
    std::uint32_t pattern = 0;
    std::memcpy(&pattern, value, period);
    return timeline.queue().fill(address, to.bytes, pattern, static_cast<int>(period));
  }
  // Drivers repeat only short patterns, so a longer one is uploaded and then doubled.
  constexpr std::size_t seed_bytes = 16 << 10;
  std::vector<std::byte> seed;
  while (seed.size() < std::min(to.bytes, seed_bytes))
    seed.insert(seed.end(), bytes, bytes + value_bytes);
  queue_upload(seed.data(), address, seed.size(), timeline);
  for (std::size_t done = seed.size(); done < to.bytes; done *= 2)
    timeline.queue().copy(address, address + done, std::min(done, to.bytes - done));
}

void upload(const void* from, std::size_t bytes, Region to, const Stream* stream) {
  if (!check_sizes(bytes, to.bytes)) return;
  const Stream& on = stream != nullptr ? *stream : blocking_stream(to);
  queue_upload(from, use_on("copy", on, to, Access::write), bytes, on.timeline());
  if (stream == nullptr) on.timeline().synchronize();
}

void download(Region from, void* to, std::size_t bytes, const Stream* stream) {
  if (!check_sizes(from.bytes, bytes)) return;
  const Stream& on = stream != nullptr ? *stream : blocking_stream(from);
  on.timeline().refuse_capture("copy to the host's own memory");
  on.timeline().queue().download(use_on("copy", on, from, Access::read), to, bytes);
  from.block->deliver_reports();
}

void copy(Region from, Region to, const Stream* stream) {
  if (!check_sizes(from.bytes, to.bytes)) return;
  if (stream == nullptr) {
    const Stream& own = blocking_stream(to);
    from.block->follow_users(own.timeline());
    copy(from, to, &own);
    own.timeline().synchronize();
    return from.block->deliver_reports();
  }
  if (&from.block->device == &to.block->device && address_of(from) < address_of(to) + to.bytes &&
      address_of(to) < address_of(from) + from.bytes) {
    fail("copy: the spans overlap: {} bytes from offset {} to {}; copy through another buffer",
         to.bytes, from.offset, to.offset);
  }
  const DeviceContext& device = stream->timeline().device;
  if (reaches(device, from) != reaches(device, to)) return copy_through_host(from, to, *stream);
  const Address source = use_on("copy", *stream, from, Access::read);
  stream->timeline().queue().copy(source, use_on("copy", *stream, to, Access::write), to.bytes);
}

void prefetch(Region region, bool to_host, const Stream& stream) {
  if (region.bytes == 0) return;
  if (region.block->kind != MemoryKind::unified)
    fail("prefetch: the span is not unified memory, so it cannot move; copy it instead");
  stream.timeline().refuse_capture("prefetch");
  stream.timeline().queue().prefetch(use_on("prefetch", stream, region, Access::read), region.bytes,
                                     to_host);
}

void* host_pointer(Region region, bool may_write) {
  if (region.bytes == 0) return nullptr;
  if (region.block->kind == MemoryKind::device)
    fail("on_host: the span is device memory; copy it, or use pinned or unified memory");
  region.block->await_users(may_write ? Access::write : Access::read);
  region.block->deliver_reports();
  return on_host(region);
}

}  // namespace kiln::runtime
