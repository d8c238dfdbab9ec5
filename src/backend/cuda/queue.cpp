#include "backend/cuda/queue.hpp"

#include "backend/cuda/launch.hpp"

namespace kiln::cuda {
namespace {

using runtime::Address;

class CudaMarker final : public runtime::Marker {
 public:
  explicit CudaMarker(const Context& context) : context_(context) {
    const Current cuda(context_);
    cuda->check(cuda->cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING), "creating an event");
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

 private:
  const Context& context_;
  CUevent event_ = nullptr;
};

class CudaQueue final : public runtime::Queue {
 public:
  explicit CudaQueue(const Context& context) : context_(context) {
    check(current()->cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "creating a stream");
  }
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;
  ~CudaQueue() override { current()->cuStreamDestroy(stream_); }

  void upload(const void* from, Address to, std::size_t bytes) override {
    const Current cuda(context_);
    check(cuda->cuMemcpyHtoDAsync(to, from, bytes, stream_), "copying to the device");
    // The driver has staged pageable memory by now, but reads pinned memory later.
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned memory_type = 0;
    void* answer = &memory_type;
    check(cuda->cuPointerGetAttributes(1, &attribute, &answer, reinterpret_cast<CUdeviceptr>(from)),
          "querying a pointer");
    if (memory_type != 0) synchronize();
  }

  void download(Address from, void* to, std::size_t bytes) override {
    check(current()->cuMemcpyDtoHAsync(to, from, bytes, stream_), "copying to the host");
    synchronize();
  }

  void copy(Address from, Address to, std::size_t bytes) override {
    check(current()->cuMemcpyDtoDAsync(to, from, bytes, stream_), "copying on the device");
  }

  void zero(Address to, std::size_t bytes) override {
    check(current()->cuMemsetD8Async(to, 0, bytes, stream_), "clearing memory");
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

  std::shared_ptr<runtime::Marker> mark() override {
    auto marker = std::make_shared<CudaMarker>(context_);
    check(current()->cuEventRecord(marker->event(), stream_), "recording an event");
    return marker;
  }

  void wait(runtime::Marker& marker) override {
    check(current()->cuStreamWaitEvent(stream_, static_cast<CudaMarker&>(marker).event(), 0),
          "ordering streams");
  }

  void synchronize() override {
    check(current()->cuStreamSynchronize(stream_), "waiting for a stream");
  }

 private:
  Current current() const { return Current(context_); }
  void check(CUresult result, const char* action) const { context_.api.check(result, action); }

  const Context& context_;
  CUstream stream_ = nullptr;
};

}  // namespace

std::shared_ptr<runtime::Queue> make_queue(const Context& context) {
  return std::make_shared<CudaQueue>(context);
}

}  // namespace kiln::cuda
