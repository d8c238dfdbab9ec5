#include "kiln/runtime/buffer.hpp"

#include "core/fail.hpp"
#include "runtime/device_context.hpp"

namespace kiln::runtime {
namespace {

Address use_on(const Stream& stream, Region region) {
  Pool& pool = stream.device().context().pool;
  if (region.block->pool != &pool) {
    fail("copy: the span is not on the stream's device, {}; go through the host",
         stream.device().id());
  }
  pool.note_use(*region.block, stream.queue());
  return region.block->address + region.offset;
}

/// Whether there is anything to copy.
bool check_sizes(std::size_t from_bytes, std::size_t to_bytes) {
  if (from_bytes != to_bytes)
    fail("copy: sizes differ: {} bytes into {}; take a subspan", from_bytes, to_bytes);
  return from_bytes > 0;
}

}  // namespace

Allocation allocate(std::size_t count, std::size_t element_bytes, const Stream& stream) {
  const std::size_t bytes = count > SIZE_MAX / element_bytes ? SIZE_MAX : count * element_bytes;
  return count == 0 ? Allocation() : stream.device().context().pool.allocate(bytes, stream.queue());
}

void check_subspan(std::size_t first, std::size_t count, std::size_t size) {
  if (first > size || count > size - first)
    fail("subspan: {} elements from {} do not fit in {}", count, first, size);
}

void zero(Region to, const Stream& stream) {
  if (to.bytes > 0) stream.queue()->zero(use_on(stream, to), to.bytes);
}

void upload(const void* from, std::size_t bytes, Region to, const Stream& stream) {
  if (check_sizes(bytes, to.bytes)) stream.queue()->upload(from, use_on(stream, to), bytes);
}

void download(Region from, void* to, std::size_t bytes, const Stream& stream) {
  if (check_sizes(from.bytes, bytes)) stream.queue()->download(use_on(stream, from), to, bytes);
}

void copy(Region from, Region to, const Stream& stream) {
  if (!check_sizes(from.bytes, to.bytes)) return;
  if (from.block == to.block && from.offset < to.offset + to.bytes &&
      to.offset < from.offset + from.bytes) {
    fail("copy: the spans overlap: {} bytes from offset {} to {}; copy through another buffer",
         to.bytes, from.offset, to.offset);
  }
  stream.queue()->copy(use_on(stream, from), use_on(stream, to), to.bytes);
}

}  // namespace kiln::runtime
