#pragma once

#include <cstddef>
#include <functional>
#include <type_traits>
#include <utility>

#include "kiln/runtime/buffer.hpp"

// What `CUcontext`, `cudaStream_t`, `cl_context` and their kin point to.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct CUctx_st;
struct CUstream_st;
struct _cl_context;
struct _cl_command_queue;
struct _cl_mem;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

// Sharing memory, streams and contexts with the caller's own CUDA, OpenCL or host code.
namespace kiln {
namespace runtime {

/// A pointer, or a `cl_mem` and a byte offset into it.
struct NativeMemory {
  void* handle = nullptr;
  std::size_t offset = 0;
};

NativeMemory hand_out(Region region, bool may_write, const Stream& stream, bool as_opencl);
Allocation adopt(NativeMemory memory, std::size_t count, std::size_t element_bytes,
                 std::size_t alignment, const Stream& stream, bool as_opencl,
                 std::function<void()> release);

}  // namespace runtime

CUctx_st* cuda_context(Device device);
CUstream_st* cuda_stream(const Stream& stream);
_cl_context* opencl_context(Device device);
_cl_command_queue* opencl_queue(const Stream& stream);

/// A device that works in `context`, which must live until the process ends. A primary context
/// gives the usual `cuda:N`.
Device adopt_cuda_context(CUctx_st* context);
/// The stream must outlive the result and its copies. Null is CUDA's legacy default stream.
Stream adopt_cuda_stream(CUstream_st* stream, Device device = default_device());
/// A device that works in `context`, on the first of its devices. Kiln retains the context.
Device adopt_opencl_context(_cl_context* context);
/// The queue runs in order. Kiln retains it, and adopts its context and device.
Stream adopt_opencl_queue(_cl_command_queue* queue);

// Handing memory out makes `stream` wait for all work that is queued on it, and keeps it from being
// reused before what the caller queues on `stream` has finished. It defaults to the current stream
// of the span's device.

/// On CUDA, or on the CPU, where this waits instead.
template <class T>
T* device_pointer(Span<T> span, const std::optional<Stream>& stream = std::nullopt) {
  return static_cast<T*>(runtime::hand_out(span.region(), !std::is_const_v<T>,
                                           stream.value_or(runtime::stream_for(span.region())),
                                           false)
                             .handle);
}

struct OpenclBuffer {
  _cl_mem* memory;
  std::size_t byte_offset;
};

template <class T>
OpenclBuffer opencl_buffer(Span<T> span, const std::optional<Stream>& stream = std::nullopt) {
  const auto [handle, offset] =
      runtime::hand_out(span.region(), !std::is_const_v<T>,
                        stream.value_or(runtime::stream_for(span.region())), true);
  return {static_cast<_cl_mem*>(handle), offset};
}

// An adopted buffer is ready in the order of `stream`. Kiln calls `release` once the buffer is
// dropped and the work on it is done: at the latest in the next `synchronize` or `trim_memory` that
// follows both. If adopting throws, `release` is not called.

/// `size` elements of CUDA memory, or of host memory for the CPU.
template <Storable T>
Buffer<T> adopt(T* pointer, std::size_t size, const Stream& stream = current_stream(),
                std::function<void()> release = {}) {  // NOLINT(performance-*): it is moved
  return {runtime::adopt({const_cast<std::remove_const_t<T>*>(pointer)}, size, sizeof(T),
                         alignof(T), stream, false, std::move(release)),
          0, size, stream};
}

/// Kiln retains the `cl_mem`.
template <Storable T>
Buffer<T> adopt(OpenclBuffer buffer, std::size_t size, const Stream& stream = current_stream(),
                std::function<void()> release = {}) {
  return {runtime::adopt({buffer.memory, buffer.byte_offset}, size, sizeof(T), alignof(T), stream,
                         true, std::move(release)),
          0, size, stream};
}

}  // namespace kiln
