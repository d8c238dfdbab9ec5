#include "backend/opencl/queue.hpp"

namespace kiln::opencl {

using runtime::Address;

Address AddressSpace::add(cl_mem buffer) {
  const std::lock_guard lock(mutex_);
  if (unused_numbers_.empty()) {
    unused_numbers_.push_back(buffers_.size());
    buffers_.push_back(nullptr);
  }
  const std::uint64_t number = unused_numbers_.back();
  unused_numbers_.pop_back();
  buffers_[number] = buffer;
  return number << offset_bits;
}

cl_mem AddressSpace::remove(Address address) {
  const std::lock_guard lock(mutex_);
  unused_numbers_.push_back(address >> offset_bits);
  return std::exchange(buffers_[address >> offset_bits], nullptr);
}

cl_mem AddressSpace::buffer_of(Address address) {
  const std::lock_guard lock(mutex_);
  return buffers_[address >> offset_bits];
}

namespace {

struct OpenclMarker final : runtime::Marker {
  explicit OpenclMarker(cl_event handle) : event(handle, api().clReleaseEvent) {}

  bool is_done() override {
    cl_int state = CL_QUEUED;
    check(api().clGetEventInfo(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                               nullptr),
          "querying an event");
    if (state < 0) check(state, "running queued work");
    return state == CL_COMPLETE;
  }

  void synchronize() override {
    cl_event handle = event.get();
    check(api().clWaitForEvents(1, &handle), "waiting for an event");
  }

  Owned<cl_event> event;
};

class OpenclQueue final : public runtime::Queue {
 public:
  OpenclQueue(cl_command_queue queue, AddressSpace& addresses)
      : queue_(queue, api().clReleaseCommandQueue), addresses_(addresses) {}

  void upload(const void* from, Address to, std::size_t bytes) override {
    check(api().clEnqueueWriteBuffer(queue_.get(), addresses_.buffer_of(to), CL_TRUE,
                                     AddressSpace::offset_of(to), bytes, from, 0, nullptr, nullptr),
          "copying to the device");
  }

  void download(Address from, void* to, std::size_t bytes) override {
    check(api().clEnqueueReadBuffer(queue_.get(), addresses_.buffer_of(from), CL_TRUE,
                                    AddressSpace::offset_of(from), bytes, to, 0, nullptr, nullptr),
          "copying to the host");
  }

  void copy(Address from, Address to, std::size_t bytes) override {
    check(api().clEnqueueCopyBuffer(queue_.get(), addresses_.buffer_of(from),
                                    addresses_.buffer_of(to), AddressSpace::offset_of(from),
                                    AddressSpace::offset_of(to), bytes, 0, nullptr, nullptr),
          "copying on the device");
  }

  void zero(Address to, std::size_t bytes) override {
    const cl_uchar pattern = 0;
    check(api().clEnqueueFillBuffer(queue_.get(), addresses_.buffer_of(to), &pattern, 1,
                                    AddressSpace::offset_of(to), bytes, 0, nullptr, nullptr),
          "clearing memory");
  }

  void launch(const runtime::Launch& launch) override {
    const auto& module = static_cast<const OpenclModule&>(*launch.module);
    const std::lock_guard lock(module.mutex);
    cl_uint position = 0;
    const auto set = [&](std::size_t bytes, const void* value) {
      check(api().clSetKernelArg(module.kernel, position++, bytes, value), "setting an argument");
    };
    for (std::size_t i = 0; i < module.parameters.size(); ++i) {
      if (module.parameters[i].is_buffer) {
        cl_mem buffer = addresses_.buffer_of(launch.arguments[i]);
        const cl_ulong offset = AddressSpace::offset_of(launch.arguments[i]);
        set(sizeof(cl_mem), &buffer);
        set(sizeof offset, &offset);
      } else {
        set(size_of(module.parameters[i].type), &launch.arguments[i]);
      }
    }
    const std::size_t threads = module.block_threads * launch.blocks;
    check(api().clEnqueueNDRangeKernel(queue_.get(), module.kernel, 1, nullptr, &threads,
                                       &module.block_threads, 0, nullptr, nullptr),
          "launching a kernel");
    check(api().clFlush(queue_.get()), "submitting work");
  }

  std::shared_ptr<runtime::Marker> mark() override {
    cl_event event = nullptr;
    check(api().clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &event),
          "recording an event");
    auto marker = std::make_shared<OpenclMarker>(event);
    check(api().clFlush(queue_.get()), "submitting work");
    return marker;
  }

  void wait(runtime::Marker& marker) override {
    cl_event event = static_cast<OpenclMarker&>(marker).event.get();
    check(api().clEnqueueBarrierWithWaitList(queue_.get(), 1, &event, nullptr), "ordering streams");
  }

  void synchronize() override { check(api().clFinish(queue_.get()), "waiting for a stream"); }

 private:
  Owned<cl_command_queue> queue_;
  AddressSpace& addresses_;
};

}  // namespace

std::shared_ptr<runtime::Queue> make_queue(cl_context context, cl_device_id device,
                                           AddressSpace& addresses) {
  cl_int status = CL_SUCCESS;
  cl_command_queue queue = api().clCreateCommandQueue(context, device, 0, &status);
  check(status, "creating a stream");
  return std::make_shared<OpenclQueue>(queue, addresses);
}

}  // namespace kiln::opencl
