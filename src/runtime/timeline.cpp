#include "runtime/timeline.hpp"

#include <algorithm>
#include <tuple>

#include "core/fail.hpp"
#include "runtime/device_context.hpp"
#include "runtime/profiler.hpp"

namespace kiln::runtime {
namespace {

thread_local bool in_callback = false;

}  // namespace

void CallbackErrors::run(const std::function<void()>& callback) noexcept {
  in_callback = true;
  try {
    callback();
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!first_) first_ = std::current_exception();
  }
  in_callback = false;
}

void CallbackErrors::rethrow() {
  const std::lock_guard lock(mutex_);
  if (first_) std::rethrow_exception(std::exchange(first_, nullptr));
  for (const std::weak_ptr<Timeline>& other : included_) {
    if (const std::shared_ptr<Timeline> alive = other.lock()) alive->errors.rethrow();
  }
}

void CallbackErrors::include(const std::shared_ptr<Timeline>& other) {
  const std::lock_guard lock(mutex_);
  if (included_.insert(other).second)
    std::erase_if(included_, [](const auto& each) { return each.expired(); });
}

bool CallbackErrors::is_in_callback() { return in_callback; }

Stream Timeline::open(DeviceContext& device, std::unique_ptr<Queue> queue, Captured* captured) {
  if (captured == nullptr) queue = with_profiling(device.info, std::move(queue));
  const auto timeline = std::make_shared<Timeline>(device, std::move(queue), captured);
  return Stream({timeline.get(), [timeline](Timeline*) { timeline->close(); }});
}

void Timeline::close() noexcept {
  if (!device.is_usable()) {
    std::ignore = queue_.release();
    return;
  }
  const std::lock_guard lock(mutex_);
  if (!queue_) return;
  try {
    queue_->is_idle() ? advance(forever) : points_.push_back({forever, queue_->mark(false)});
  } catch (const Error&) {
    // The device has failed, so its work will never touch memory again.
    advance(forever);
  }
  queue_ = nullptr;
  if (log.is_used()) device.orphan_logs.add(shared_from_this());
}

Queue& Timeline::queue() const {
  device.require_usable();
  if (!queue_) fail("the stream of a LaunchGraph's capture was used after the capture ended");
  return *queue_;
}

void Timeline::refuse_capture(const char* action) const {
  if (captured_ != nullptr)
    fail("a LaunchGraph's capture only records work, so it cannot {}; do that outside it", action);
}

std::unique_ptr<Playback> Timeline::end_capture() {
  const std::lock_guard lock(mutex_);
  captured_ = nullptr;
  advance(forever);
  return std::exchange(queue_, nullptr)->end_capture();
}

void Timeline::advance(Ticket ticket) {
  for (Ticket seen = reached_; seen < ticket && !reached_.compare_exchange_weak(seen, ticket);) {
  }
}

// The count goes up first, so that whoever took a ticket below it has already queued their work.
void Timeline::mark(bool is_timed) {
  refuse_capture("record an event or be waited for");
  const Ticket ticket = ++issued_;
  points_.push_back({ticket, queue().mark(is_timed)});
}

void Timeline::drop_finished() {
  while (!points_.empty() && (has_reached(points_[0].ticket) || points_[0].marker->is_done())) {
    advance(points_[0].ticket);
    points_.pop_front();
  }
}

Timeline::Point Timeline::point_after(Ticket ticket) {
  if (has_reached(ticket)) return {};
  device.require_usable();
  const std::lock_guard lock(mutex_);
  if (has_reached(ticket)) return {};
  if (points_.empty() || points_.back().ticket < ticket) {
    refuse_capture("be waited for");
    const Ticket next = ++issued_;
    queue().is_idle() ? advance(next) : mark(false);
  }
  drop_finished();
  if (has_reached(ticket)) return {};
  return *std::ranges::lower_bound(points_, ticket, {}, &Point::ticket);
}

bool Timeline::poll(Ticket ticket) { return point_after(ticket).marker == nullptr; }

void Timeline::synchronize(Ticket ticket) {
  if (const Point point = point_after(ticket); point.marker) {
    point.marker->synchronize();
    advance(point.ticket);
  }
}

void Timeline::synchronize() {
  refuse_capture("be waited for");
  const Ticket ticket = ++issued_;
  queue().synchronize();
  advance(ticket);
}

void Timeline::wait(Timeline& other, Ticket ticket) const {
  if (&other == this) return;
  if (const Point point = other.point_after(ticket); point.marker) queue().wait(point.marker);
}

std::shared_ptr<Marker> Timeline::mark_with_time() {
  device.require_usable();
  const std::lock_guard lock(mutex_);
  drop_finished();
  mark(true);
  return points_.back().marker;
}

void add_fence(std::vector<Fence>& fences, const Fence& fence) {
  const auto known = std::ranges::find(fences, fence.timeline, &Fence::timeline);
  if (known == fences.end()) return fences.push_back(fence);
  known->ticket = std::max(known->ticket, fence.ticket);
}

}  // namespace kiln::runtime
