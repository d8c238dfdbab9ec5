#include "kiln/runtime/interop.hpp"

#include "core/fail.hpp"
#include "runtime/device_context.hpp"

namespace kiln {
namespace {

using ir::Language;
using runtime::DeviceContext;

DeviceContext& require(const char* operation, Device device, Language language) {
  DeviceContext& context = device.context();
  if (context.target.language != language)
    fail("{}: {} is not {} device", operation, device.id(),
         language == Language::cuda ? "a CUDA" : "an OpenCL");
  context.require_usable();
  return context;
}

void require_form(const char* operation, const DeviceContext& device, bool as_opencl) {
  if (device.driver->has_pointers() == as_opencl) {
    fail("{}: the memory of {} is {}", operation, device.info.id,
         as_opencl ? "named by pointers, not by a cl_mem" : "named by a cl_mem, not by pointers");
  }
}

}  // namespace

CUctx_st* cuda_context(Device device) {
  return static_cast<CUctx_st*>(
      require("cuda_context", device, Language::cuda).driver->native_context());
}

CUstream_st* cuda_stream(const Stream& stream) {
  require("cuda_stream", stream.device(), Language::cuda);
  return static_cast<CUstream_st*>(stream.timeline().queue().native());
}

_cl_context* opencl_context(Device device) {
  return static_cast<_cl_context*>(
      require("opencl_context", device, Language::opencl).driver->native_context());
}

_cl_command_queue* opencl_queue(const Stream& stream) {
  require("opencl_queue", stream.device(), Language::opencl);
  stream.timeline().refuse_capture("hand out an OpenCL queue");
  return static_cast<_cl_command_queue*>(stream.timeline().queue().native());
}

Device adopt_cuda_context(CUctx_st* context) {
  if (context == nullptr) fail("adopt_cuda_context: the context is null");
  return runtime::adopt_device("cuda", context, nullptr);
}

Stream adopt_cuda_stream(CUstream_st* stream, Device device) {
  DeviceContext& context = require("adopt_cuda_stream", device, Language::cuda);
  return runtime::Timeline::open(context, context.driver->adopt_queue(stream));
}

Device adopt_opencl_context(_cl_context* context) {
  if (context == nullptr) fail("adopt_opencl_context: the context is null");
  return runtime::adopt_device("opencl", context, nullptr);
}

Stream adopt_opencl_queue(_cl_command_queue* queue) {
  if (queue == nullptr) fail("adopt_opencl_queue: the queue is null");
  DeviceContext& context = runtime::adopt_device("opencl", nullptr, queue).context();
  return runtime::Timeline::open(context, context.driver->adopt_queue(queue));
}

runtime::NativeMemory runtime::hand_out(Region region, bool may_write, const Stream& stream,
                                        bool as_opencl) {
  if (region.block == nullptr) return {};
  const char* operation = as_opencl ? "opencl_buffer" : "device_pointer";
  Block& block = *region.block;
  Timeline& timeline = stream.timeline();
  require_form(operation, block.device, as_opencl);
  if (&timeline.device != &block.device) {
    fail("{}: the span is on {}, and the stream on {}; pass a stream of the span's device",
         operation, block.device.info.id, timeline.device.info.id);
  }
  if (as_opencl && block.kind == MemoryKind::pinned)
    fail("opencl_buffer: pinned memory is mapped to the host; use on_host");
  const Access access = may_write ? Access::write : Access::read;
  block.use(timeline, access);
  block.follow_users(timeline);
  if (block.device.target.is_cpu() && timeline.captured() == nullptr)
    block.await_users(Access::read);
  return block.device.driver->native(block.address + region.offset);
}

runtime::Allocation runtime::adopt(NativeMemory memory, std::size_t count,
                                   std::size_t element_bytes, std::size_t alignment,
                                   const Stream& stream, bool as_opencl,
                                   std::function<void()> release) {
  DeviceContext& device = stream.timeline().device;
  require_form("adopt", device, as_opencl);
  if (count > (SIZE_MAX - memory.offset) / element_bytes)
    fail("adopt: no memory has {} elements", count);
  if (count > 0 && memory.handle == nullptr) fail("adopt: the memory is null");
  if ((as_opencl ? memory.offset : std::bit_cast<Address>(memory.handle)) % alignment != 0)
    fail("adopt: the memory is not aligned to its elements' {} bytes", alignment);

  Allocation adopted = hold_until_done(stream.timeline(), {});
  Block& block = *adopted.block();
  block.bytes = count * element_bytes;
  const Address start =
      count > 0
          ? device.driver->locate({memory.handle}, memory.offset + block.bytes, MemoryKind::device)
          : 0;
  block.address = start + memory.offset;
  block.release = [&device, start, release = std::move(release)] {
    if (start != 0) device.driver->forget(start);
    if (release) release();
  };
  return adopted;
}

}  // namespace kiln
