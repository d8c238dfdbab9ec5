#pragma once

#include <memory>

#include "kiln/runtime/device.hpp"

namespace kiln {

namespace runtime {
class Queue;
class Marker;
}  // namespace runtime

/// A point in a stream's work.
class Event {
 public:
  /// Whether all work before the point has finished.
  bool is_done() const;
  void synchronize() const;

 private:
  friend class Stream;
  Event(std::shared_ptr<runtime::Marker> marker, Device device);

  std::shared_ptr<runtime::Marker> marker_;
  Device device_;
};

/// A queue of work that runs in order. Copies refer to the same queue.
class Stream {
 public:
  /// A new stream, unordered with every other.
  explicit Stream(Device device);
  /// The stream that tensors, and calls that name no stream, use on `device`.
  static Stream default_for(Device device);

  Device device() const { return device_; }
  Event record() const;
  /// Holds back this stream's later work until `event`, which may be of any device.
  void wait(const Event& event) const;
  void synchronize() const;

  const std::shared_ptr<runtime::Queue>& queue() const { return queue_; }

 private:
  Stream(Device device, std::shared_ptr<runtime::Queue> queue);

  Device device_;
  std::shared_ptr<runtime::Queue> queue_;
};

}  // namespace kiln
