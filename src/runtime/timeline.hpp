#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "runtime/kernel_log.hpp"

namespace kiln::runtime {

/// What a capturing stream's work refers to.
struct Captured {
  struct Use {
    Allocation memory;
    bool writes;
  };
  std::vector<Use> uses;
};

/// The first exception that a stream's callbacks have thrown since it was last synchronised.
class CallbackErrors {
 public:
  void run(const std::function<void()>& callback) noexcept;
  void rethrow();
  /// Makes `rethrow` cover the callbacks that were captured on `other`.
  void include(const std::shared_ptr<Timeline>& other);
  /// Whether this thread is in `run`, where a driver may be holding its locks.
  static bool is_in_callback();

 private:
  std::mutex mutex_;
  std::exception_ptr first_;
  std::set<std::weak_ptr<Timeline>, std::owner_less<>> included_;
};

/// A queue, and how far it is known to have got. A ticket names a point in its work, and costs
/// nothing to take: a marker is recorded only when somebody asks about one.
class Timeline : public std::enable_shared_from_this<Timeline> {
 public:
  using Ticket = std::uint64_t;

  /// When the last copy of the stream goes, so does the queue. The timeline may live on.
  static Stream open(DeviceContext& device, std::unique_ptr<Queue> queue,
                     Captured* captured = nullptr);

  Timeline(DeviceContext& context, std::unique_ptr<Queue> queue, Captured* captured)
      : device(context), queue_(std::move(queue)), captured_(captured) {}

  /// For queueing work. Throws in a callback, after a capture, or in a forked child of a driver.
  Queue& queue() const;
  /// Not null while the stream is being captured.
  Captured* captured() const { return captured_; }
  void refuse_capture(const char* action) const;
  std::unique_ptr<Playback> end_capture();

  /// After all work that this thread has queued.
  Ticket now() const { return issued_ + 1; }
  /// As far as is known without asking the device.
  bool has_reached(Ticket ticket) const { return ticket <= reached_; }
  /// Whether the stream is gone, and known to have finished.
  bool has_ended() const { return has_reached(forever); }
  /// Asks the device, without waiting.
  bool poll(Ticket ticket);
  void synchronize(Ticket ticket);
  /// For all of its work. Only for the holder of a `Stream`, which keeps the queue open.
  void synchronize();
  /// Holds back later work until `other` has reached `ticket`.
  void wait(Timeline& other, Ticket ticket) const;
  std::shared_ptr<Marker> mark_with_time();

  DeviceContext& device;
  CallbackErrors errors;
  KernelLog log{*this};

 private:
  static constexpr Ticket forever = UINT64_MAX;

  struct Point {
    Ticket ticket;
    std::shared_ptr<Marker> marker;
  };

  void close() noexcept;
  void advance(Ticket ticket);
  /// Its marker is null if the ticket has been reached.
  Point point_after(Ticket ticket);
  // These need `mutex_`.
  void mark(bool is_timed);
  void drop_finished();

  std::unique_ptr<Queue> queue_;
  Captured* captured_;
  std::atomic<Ticket> issued_ = 0;
  std::atomic<Ticket> reached_ = 0;
  std::mutex mutex_;
  std::deque<Point> points_;
};

/// A point in some stream's work.
struct Fence {
  std::shared_ptr<Timeline> timeline;
  Timeline::Ticket ticket = 0;

  bool is_known_done() const { return timeline->has_reached(ticket); }
  bool poll() const { return timeline->poll(ticket); }
  void synchronize() const { timeline->synchronize(ticket); }
};

/// Keeps only the latest point of each stream.
void add_fence(std::vector<Fence>& fences, const Fence& fence);

}  // namespace kiln::runtime
