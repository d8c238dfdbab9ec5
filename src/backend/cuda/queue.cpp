#include "backend/cuda/queue.hpp"

#include "backend/cuda/launch.hpp"
#include "backend/cuda/staging.hpp"
#include "core/fail.hpp"

namespace kiln::cuda {
namespace {

using runtime::Address;

class CudaMarker final : public runtime::Marker {
 public:
  CudaMarker(const Context& context, bool is_timed) : context_(context) {
    const Current cuda(context_);
    cuda->check(cuda->cuEventCreate(&event_, is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING),
                "creating an event");
  }
  CudaMarker(const CudaMarker&) = delete;
  CudaMarker& operator=(const CudaMarker&) = delete;
  ~CudaMarker() override { Current(context_)->cuEventDestroy(event_); }

  CUevent event() const { return event_; }

  bool is_done() override {
    const CUresult result = Current(context_)->cuEventQuery(event_);
    if (result != CUDA_ERROR_NOT_READY) context_.api.check(result, "querying an event");
    return result == CUDA_SUCCESS;
  }

  void synchronize() override {
    context_.api.check(Current(context_)->cuEventSynchronize(event_), "waiting for an event");
  }
  double seconds_since(Marker& earlier) override {
    float milliseconds = 0;
    context_.api.check(Current(context_)->elapsed_time(
                           &milliseconds, static_cast<CudaMarker&>(earlier).event_, event_),
                       "timing events");
    return milliseconds / 1e3;
  }

 private:
  const Context& context_;
  CUevent event_ = nullptr;
};

class CapturedGraph final : public runtime::Playback {
 public:
  CapturedGraph(const Context& context, CUstream stream) : context_(context) {
    const Current cuda(context_);
    CUgraph graph = nullptr;
    cuda->check(cuda->cuStreamEndCapture(stream, &graph), "ending a capture");
    const CUresult result = cuda->cuGraphInstantiateWithFlags(&executable_, graph, 0);
    cuda->cuGraphDestroy(graph);
    cuda->check(result, "instantiating a graph");
  }
  CapturedGraph(const CapturedGraph&) = delete;
  CapturedGraph& operator=(const CapturedGraph&) = delete;
  ~CapturedGraph() override { Current(context_)->cuGraphExecDestroy(executable_); }

  void play(runtime::Queue& queue) const override {
    const std::lock_guard lock(mutex_);
    queue.submit_native("LaunchGraph", [this](void* stream) {
      context_.api.check(
          Current(context_)->cuGraphLaunch(executable_, static_cast<CUstream>(stream)),
          "launching a graph");
    });
  }

 private:
  const Context& context_;
  CUgraphExec executable_ = nullptr;
  mutable std::mutex mutex_;
};

class CudaQueue final : public runtime::Queue {
 public:
  explicit CudaQueue(const Context& context) : context_(context), is_owner_(true) {
    check(current()->cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "creating a stream");
  }
  CudaQueue(const Context& context, CUstream stream) : context_(context), stream_(stream) {}
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;
  ~CudaQueue() override {
    if (is_owner_) current()->cuStreamDestroy(stream_);
  }

  void upload(const void* from, Address to, std::size_t bytes) override {
    const Current cuda(context_);
    const bool is_pageable = !is_known(cuda, from);
    if (is_pageable && bytes >= parallel_copy_bytes)
      return copy_staged(context_, stream_, static_cast<std::byte*>(const_cast<void*>(from)), to,
                         bytes, false);
    check(cuda->cuMemcpyHtoDAsync(to, from, bytes, stream_), "copying to the device");
    // The driver has staged pageable memory by now, but reads pinned memory later.
    if (!is_pageable) synchronize();
  }

  void download(Address from, void* to, std::size_t bytes) override {
    constexpr std::size_t small_bytes = 16 << 10;
    if (bytes <= small_bytes || !is_known(current(), to))
      return copy_staged(context_, stream_, static_cast<std::byte*>(to), from, bytes, true);
    check(current()->cuMemcpyDtoHAsync(to, from, bytes, stream_), "copying to the host");
    synchronize();
  }

  void copy(Address from, Address to, std::size_t bytes) override {
    check(current()->cuMemcpyAsync(to, from, bytes, stream_), "copying on the device");
  }

  void fill(Address to, std::size_t bytes, std::uint32_t pattern, int pattern_bytes) override {
    const Current cuda(context_);
    const std::size_t count = bytes / pattern_bytes;
    if (pattern_bytes == 4)
      return check(cuda->cuMemsetD32Async(to, pattern, count, stream_), "filling memory");
    check(pattern_bytes == 2 ? cuda->cuMemsetD16Async(to, pattern, count, stream_)
                             : cuda->cuMemsetD8Async(to, pattern, count, stream_),
          "filling memory");
  }
  void prefetch(Address address, std::size_t bytes, bool to_host) override {
    const CUmemLocation place{to_host ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE,
                              context_.device};
    check(current()->cuMemPrefetchAsync_v2(address, bytes, place, 0, stream_), "prefetching");
  }
  void call(runtime::HostCall call) override {
    check(current()->cuLaunchHostFunc(stream_, call.function, call.context), "queueing a callback");
  }
  void launch(const runtime::Launch& launch) override { launch_kernel(context_, stream_, launch); }

  std::unique_ptr<runtime::Recording> record_launches(
      std::span<const runtime::Launch> launches) override {
    // A graph takes the host less time than even one plain launch. But plain launches overlap with
    // the kernel before them, which is worth more if the device is what holds a loop up.
    constexpr std::int64_t host_bound_work = 1 << 24;
    std::int64_t work = 0;
    for (const runtime::Launch& launch : launches) {
      if (dynamic_cast<const CudaModule*>(launch.module) == nullptr) return nullptr;
      work += launch.work;
    }
    return launches.size() > 2 || work < host_bound_work
               ? std::make_unique<GraphPair>(context_, launches)
               : nullptr;
  }

  void replay(runtime::Recording* recording, std::span<const runtime::Launch> launches) override {
    recording != nullptr ? static_cast<GraphPair*>(recording)->replay(stream_, launches)
                         : Queue::replay(nullptr, launches);
  }

  std::shared_ptr<runtime::Marker> mark(bool is_timed) override {
    auto marker = std::make_shared<CudaMarker>(context_, is_timed);
    check(current()->cuEventRecord(marker->event(), stream_), "recording an event");
    return marker;
  }
  void wait(const std::shared_ptr<runtime::Marker>& marker) override {
    // All of CUDA's callbacks may share one thread, so waiting in one could deadlock.
    const auto* own = dynamic_cast<const CudaMarker*>(marker.get());
    if (own == nullptr) return marker->synchronize();
    check(current()->cuStreamWaitEvent(stream_, own->event(), 0), "ordering streams");
  }
  bool is_idle() override {
    const CUresult result = current()->cuStreamQuery(stream_);
    if (result != CUDA_ERROR_NOT_READY) check(result, "querying a stream");
    return result == CUDA_SUCCESS;
  }
  void* native() override { return stream_; }
  std::unique_ptr<runtime::Playback> end_capture() override {
    return std::make_unique<CapturedGraph>(context_, stream_);
  }
  void synchronize() override {
    check(current()->cuStreamSynchronize(stream_), "waiting for a stream");
  }

 private:
  /// Whether the driver has pinned or manages the memory.
  bool is_known(const Current& cuda, const void* pointer) const {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned memory_type = 0;
    void* answer = &memory_type;
    check(cuda->cuPointerGetAttributes(1, &attribute, &answer,
                                       reinterpret_cast<CUdeviceptr>(pointer)),
          "querying a pointer");
    return memory_type != 0;
  }

  Current current() const { return Current(context_); }
  void check(CUresult result, const char* action) const { context_.api.check(result, action); }

  const Context& context_;
  CUstream stream_ = nullptr;
  bool is_owner_ = false;
};

}  // namespace

std::unique_ptr<runtime::Queue> make_queue(const Context& context) {
  return std::make_unique<CudaQueue>(context);
}

std::unique_ptr<runtime::Queue> make_capturing_queue(const Context& context) {
  std::unique_ptr<runtime::Queue> queue = make_queue(context);
  // Relaxed, so that the pool may grow meanwhile.
  context.api.check(Current(context)->cuStreamBeginCapture(static_cast<CUstream>(queue->native()),
                                                           CU_STREAM_CAPTURE_MODE_RELAXED),
                    "beginning a capture");
  return queue;
}

std::unique_ptr<runtime::Queue> wrap_stream(const Context& context, CUstream stream) {
  if (stream == CU_STREAM_PER_THREAD)
    fail("adopt_cuda_stream: the per-thread stream is another one on each thread; create a stream");
  CUcontext owner = nullptr;
  context.api.check(Current(context)->cuStreamGetCtx(stream, &owner), "adopting a stream");
  if (owner != context.handle)
    fail(
        "adopt_cuda_stream: the stream belongs to another context; pass the device from "
        "adopt_cuda_context");
  return std::make_unique<CudaQueue>(context, stream);
}

}  // namespace kiln::cuda
