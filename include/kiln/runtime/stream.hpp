#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "kiln/runtime/device.hpp"

namespace kiln {
namespace runtime {
class Marker;
class Timeline;
}  // namespace runtime

/// A point in a stream's work.
class Event {
 public:
  /// Whether all work before the point has finished.
  bool is_done() const;
  void synchronize() const;

  /// The time on the device from one event to another of the same device. Waits for both.
  friend std::chrono::duration<double> elapsed(const Event& start, const Event& end);

 private:
  friend class Stream;
  Event(std::shared_ptr<runtime::Marker> marker, Device device);

  runtime::Marker& marker() const;

  std::shared_ptr<runtime::Marker> marker_;
  Device device_;
};

std::chrono::duration<double> elapsed(const Event& start, const Event& end);

/// A queue of work that runs in order. Copies refer to the same queue, which finishes its work even
/// if all are dropped.
class Stream {
 public:
  /// A new stream, unordered with every other.
  explicit Stream(Device device);
  explicit Stream(std::shared_ptr<runtime::Timeline> timeline) : timeline_(std::move(timeline)) {}
  /// The stream of `device` for threads that are in no `StreamScope`.
  static const Stream& default_for(Device device);

  Device device() const;

  Event record() const;
  /// Holds back this stream's later work until `event`, which may be of any device.
  void wait(const Event& event) const;
  /// Runs `callback` on another thread, after the stream's earlier work and before its later work.
  /// It must not use a device. The next `synchronize` rethrows what it throws.
  void call(std::function<void()> callback) const;
  void synchronize() const;

  runtime::Timeline& timeline() const { return *timeline_; }

  friend bool operator==(const Stream& a, const Stream& b) = default;

 private:
  std::shared_ptr<runtime::Timeline> timeline_;
};

/// Where this thread's tensors run on `device`, and its calls that name no stream: that of the
/// innermost `StreamScope` for the device, or else its default stream.
const Stream& current_stream(Device device = default_device());

/// Makes a device this thread's `default_device()` for as long as it lives.
class [[nodiscard]] DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  runtime::DeviceContext* outer_;
};

/// Makes a stream this thread's current one, and its device the default, for as long as it lives.
class [[nodiscard]] StreamScope {
 public:
  explicit StreamScope(Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  friend const Stream& current_stream(Device device);

  Stream stream_;
  DeviceScope device_scope_;
  const StreamScope* outer_;
};

}  // namespace kiln
