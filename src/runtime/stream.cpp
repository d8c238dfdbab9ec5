#include "kiln/runtime/stream.hpp"

#include "runtime/device_context.hpp"

namespace kiln {

Event::Event(std::shared_ptr<runtime::Marker> marker, Device device)
    : marker_(std::move(marker)), device_(device) {}

bool Event::is_done() const { return marker_->is_done(); }
void Event::synchronize() const { marker_->synchronize(); }

Stream::Stream(Device device, std::shared_ptr<runtime::Queue> queue)
    : device_(device), queue_(std::move(queue)) {}
Stream::Stream(Device device) : Stream(device, device.context().driver->create_queue()) {}

Stream Stream::default_for(Device device) { return {device, device.context().queue}; }

Event Stream::record() const { return {queue_->mark(), device_}; }

void Stream::wait(const Event& event) const {
  event.device_ == device_ ? queue_->wait(*event.marker_) : event.synchronize();
}

void Stream::synchronize() const { queue_->synchronize(); }

}  // namespace kiln
