#include "backend/opencl/queue.hpp"

#include <cstring>

#include "core/serial_thread.hpp"
#include "runtime/host_work.hpp"

namespace kiln::opencl {
namespace {

using runtime::Address;
using Place = AddressSpace::Place;

struct OpenclMarker final : runtime::Marker {
  OpenclMarker(cl_context owner, cl_event handle)
      : context(owner), event(handle, api().clReleaseEvent) {}

  bool is_done() override {
    const auto state =
        ask<cl_int>(api().clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
    if (state < 0) check(state, "running queued work");
    return state == CL_COMPLETE;
  }
  void synchronize() override {
    cl_event handle = event.get();
    check(api().clWaitForEvents(1, &handle), "waiting for an event");
  }
  double seconds_since(Marker& earlier) override {
    return static_cast<double>(nanoseconds() - static_cast<OpenclMarker&>(earlier).nanoseconds()) /
           1e9;
  }

  cl_long nanoseconds() const {
    cl_long time = 0;
    if (api().clGetEventProfilingInfo(event.get(), CL_PROFILING_COMMAND_END, sizeof time, &time,
                                      nullptr) != CL_SUCCESS)
      fail<DeviceError>(
          "elapsed: the OpenCL queue keeps no times; create it with CL_QUEUE_PROFILING_ENABLE");
    return time;
  }

  cl_context context;
  Owned<cl_event> event;
};

class OpenclQueue final : public runtime::Queue {
 public:
  OpenclQueue(cl_context context, cl_command_queue queue, AddressSpace& addresses)
      : context_(context), queue_(queue, api().clReleaseCommandQueue), addresses_(addresses) {}

  void upload(const void* from, Address to, std::size_t bytes) override {
    const Place place = addresses_.find(to);
    if (place.mapped == nullptr) return write(from, place, bytes, CL_TRUE);
    synchronize();
    std::memcpy(place.mapped, from, bytes);
  }

  void download(Address from, void* to, std::size_t bytes) override {
    const Place place = addresses_.find(from);
    if (place.mapped == nullptr) return read(place, to, bytes, CL_TRUE);
    synchronize();
    std::memcpy(to, place.mapped, bytes);
  }

  void copy(Address from_address, Address to_address, std::size_t bytes) override {
    const Place from = addresses_.find(from_address);
    const Place to = addresses_.find(to_address);
    if (from.mapped != nullptr && to.mapped != nullptr) {
      on_host([=] { std::memcpy(to.mapped, from.mapped, bytes); });
    } else if (from.mapped != nullptr) {
      write(from.mapped, to, bytes, CL_FALSE);
    } else if (to.mapped != nullptr) {
      read(from, to.mapped, bytes, CL_FALSE);
    } else {
      check(api().clEnqueueCopyBuffer(queue_.get(), from.buffer, to.buffer, from.offset, to.offset,
                                      bytes, 0, nullptr, nullptr),
            "copying on the device");
    }
    flush();
  }

  void fill(Address to, std::size_t bytes, std::uint32_t pattern, int pattern_bytes) override {
    const Place place = addresses_.find(to);
    if (place.mapped != nullptr)
      return on_host([=] { runtime::fill_on_host(place.mapped, bytes, pattern, pattern_bytes); });
    check(api().clEnqueueFillBuffer(queue_.get(), place.buffer, &pattern, pattern_bytes,
                                    place.offset, bytes, 0, nullptr, nullptr),
          "filling memory");
    flush();
  }

  void prefetch(Address address, std::size_t /*bytes*/, bool to_host) override {
    cl_mem buffer = addresses_.find(address).buffer;
    check(api().clEnqueueMigrateMemObjects(queue_.get(), 1, &buffer,
                                           to_host ? CL_MIGRATE_MEM_OBJECT_HOST : 0, 0, nullptr,
                                           nullptr),
          "prefetching");
    flush();
  }

  void call(runtime::HostCall call) override {
    on_host([call] { call.function(call.context); });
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
        const Place place = addresses_.find(launch.arguments[i]);
        if (place.mapped != nullptr)
          fail("OpenCL's kernels cannot reach pinned memory; copy it to the device");
        set(sizeof(cl_mem), &place.buffer);
        set(sizeof place.offset, &place.offset);
      } else {
        set(size_of(module.parameters[i].type), &launch.arguments[i]);
      }
    }
    const std::size_t threads = module.block_threads * launch.blocks;
    check(api().clEnqueueNDRangeKernel(queue_.get(), module.kernel, 1, nullptr, &threads,
                                       &module.block_threads, 0, nullptr, nullptr),
          "launching a kernel");
    flush();
  }

  std::shared_ptr<runtime::Marker> mark(bool /*is_timed*/) override {
    cl_event event = nullptr;
    check(api().clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &event),
          "recording an event");
    auto marker = std::make_shared<OpenclMarker>(context_, event);
    flush();
    return marker;
  }

  void wait(const std::shared_ptr<runtime::Marker>& marker) override {
    const auto* own = dynamic_cast<const OpenclMarker*>(marker.get());
    if (own != nullptr && own->context == context_) return wait_for(own->event.get());
    if (!marker->is_done()) on_host([marker] { runtime::await_quietly(*marker); });
  }

  void synchronize() override { check(api().clFinish(queue_.get()), "waiting for a stream"); }
  void* native() override { return queue_.get(); }

 private:
  void flush() { check(api().clFlush(queue_.get()), "submitting work"); }

  void write(const void* from, const Place& to, std::size_t bytes, cl_bool waits) {
    check(api().clEnqueueWriteBuffer(queue_.get(), to.buffer, waits, to.offset, bytes, from, 0,
                                     nullptr, nullptr),
          "copying to the device");
  }
  void read(const Place& from, void* to, std::size_t bytes, cl_bool waits) {
    check(api().clEnqueueReadBuffer(queue_.get(), from.buffer, waits, from.offset, bytes, to, 0,
                                    nullptr, nullptr),
          "copying to the host");
  }
  void wait_for(cl_event event) {
    check(api().clEnqueueBarrierWithWaitList(queue_.get(), 1, &event, nullptr), "ordering streams");
  }

  /// On a thread of Kiln's, since the driver's own callbacks must return promptly.
  void on_host(std::function<void()> task) {
    const std::lock_guard lock(pushing_);
    const std::shared_ptr<runtime::Marker> start = mark(false);
    cl_int status = CL_SUCCESS;
    const auto end =
        std::make_shared<OpenclMarker>(context_, api().clCreateUserEvent(context_, &status));
    check(status, "creating an event");
    wait_for(end->event.get());
    thread_.push([start, end, task = std::move(task)] {
      runtime::await_quietly(*start);
      task();
      api().clSetUserEventStatus(end->event.get(), CL_COMPLETE);
    });
  }

  cl_context context_;
  Owned<cl_command_queue> queue_;
  AddressSpace& addresses_;
  /// Keeps the thread's tasks in the queue's order.
  std::mutex pushing_;
  SerialThread thread_;
};

}  // namespace

std::unique_ptr<runtime::Queue> make_queue(cl_context context, cl_command_queue queue,
                                           AddressSpace& addresses) {
  return std::make_unique<OpenclQueue>(context, queue, addresses);
}

}  // namespace kiln::opencl
