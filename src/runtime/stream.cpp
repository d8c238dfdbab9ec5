#include "kiln/runtime/stream.hpp"

#include "core/fail.hpp"
#include "runtime/device_context.hpp"

namespace kiln {
namespace {

thread_local const StreamScope* innermost_stream = nullptr;

}  // namespace

Event::Event(std::shared_ptr<runtime::Marker> marker, Device device)
    : marker_(std::move(marker)), device_(device) {}

runtime::Marker& Event::marker() const {
  device_.context().require_usable();
  return *marker_;
}

bool Event::is_done() const { return marker().is_done(); }
void Event::synchronize() const { marker().synchronize(); }

std::chrono::duration<double> elapsed(const Event& start, const Event& end) {
  if (start.device_ != end.device_) {
    fail("elapsed: the events are of {} and {}, whose clocks differ", start.device_.id(),
         end.device_.id());
  }
  start.synchronize();
  end.synchronize();
  return std::chrono::duration<double>(end.marker_->seconds_since(*start.marker_));
}

Stream::Stream(Device device) {
  runtime::DeviceContext& context = device.context();
  context.require_usable();
  *this = runtime::Timeline::open(context, context.driver->create_queue());
}

const Stream& Stream::default_for(Device device) { return device.context().stream; }

Device Stream::device() const { return Device(timeline_->device); }

Event Stream::record() const { return {timeline_->mark_with_time(), device()}; }

void Stream::wait(const Event& event) const {
  timeline_->refuse_capture("wait for an event");
  timeline_->queue().wait(event.marker_);
}

void Stream::call(std::function<void()> callback) const {
  if (!callback) fail("Stream::call: the callback is empty");
  struct Call {
    std::function<void()> callback;
    std::shared_ptr<runtime::Timeline> timeline;
  };
  // Held like memory: it outlives the work and any replays, and is not destroyed on a driver's
  // thread.
  const auto call =
      std::make_shared<Call>(Call{std::move(callback), timeline_->shared_from_this()});
  const runtime::Allocation holder = runtime::hold_until_done(*timeline_, [call] {});
  timeline_->queue().call({[](void* context) {
                             const Call& self = *static_cast<Call*>(context);
                             self.timeline->errors.run(self.callback);
                           },
                           call.get()});
}

void Stream::synchronize() const {
  timeline_->synchronize();
  // The errors come first, since collecting may drop the graph that holds one.
  try {
    timeline_->errors.rethrow();
    timeline_->log.deliver(*timeline_);
    timeline_->device.orphan_logs.deliver(*timeline_);
  } catch (...) {
    timeline_->device.retired.collect();
    throw;
  }
  timeline_->device.retired.collect();
}

const Stream& current_stream(Device device) {
  for (const StreamScope* scope = innermost_stream; scope != nullptr; scope = scope->outer_) {
    if (scope->stream_.device() == device) return scope->stream_;
  }
  return device.context().stream;
}

StreamScope::StreamScope(Stream stream)
    : stream_(std::move(stream)),
      device_scope_(stream_.device()),
      outer_(std::exchange(innermost_stream, this)) {}

StreamScope::~StreamScope() { innermost_stream = outer_; }

}  // namespace kiln
