#include "runtime/profile_collector.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>

#include "core/settings.hpp"

namespace kiln::runtime {
namespace {

constexpr std::size_t most_events = 500'000;
constexpr std::uint64_t intervals_between_polls = 64;
/// Queued work may be waiting for something that an exiting program will never do.
constexpr std::chrono::seconds exit_patience{5};

std::atomic<ProfileCollector*> started = nullptr;

// PoCL compiles queued kernels with statics that it makes late, and that exit destroys before it
// comes to `finish`. The main thread's thread-locals go before any static, so one of them waits.
[[maybe_unused]] const bool waits_early = [] {
  thread_local const struct EarlyWait {
    ~EarlyWait() {
      if (started != nullptr && gettid() == getpid()) started.load()->settle();
    }
  } early_wait;
  return true;
}();

}  // namespace

ProfileCollector& ProfileCollector::instance() {
  static auto* const collector = started = new ProfileCollector;
  return *collector;
}

ProfileCollector::ProfileCollector()
    : path_(std::filesystem::absolute(settings().profile_path)), report_(most_events) {
  if (!std::ofstream(path_)) {
    fail("KILN_PROFILE: cannot write to '{}': {}; name a writable file, or unset it",
         settings().profile_path, std::strerror(errno));
  }
}

ProfileCollector::Track ProfileCollector::add_stream(const DeviceInfo& device, Queue& queue) {
  const std::lock_guard lock(mutex_);
  if (!devices_.contains(device.id)) {
    std::shared_ptr<Marker> marker = queue.mark(true);
    marker->synchronize();
    const int number = report_.add_device(fmt::format("{} ({})", device.id, device.name));
    devices_[device.id] = number;
    anchors_[number] = {std::move(marker),
                        std::chrono::duration<double>(Clock::now() - start_).count()};
    // For each device, so that it runs before the handlers with which that driver shuts down.
    std::atexit([] { instance().finish(); });
  }
  return {devices_[device.id], ++streams_};
}

void ProfileCollector::add(Track track, Interval interval) {
  const std::lock_guard lock(mutex_);
  pending_[track].push_back(std::move(interval));
  if (++added_ % intervals_between_polls == 0) collect();
}

void ProfileCollector::collect() {
  for (auto& [track, intervals] : pending_) {
    for (; !intervals.empty(); intervals.pop_front()) {
      try {
        if (!intervals.front().end->is_done()) break;
        record(track, intervals.front());
      } catch (const DeviceError&) {
        // The queue keeps no times, or the device failed, which the program learns by itself.
        ++untimed_;
      }
    }
  }
  std::erase_if(pending_, [](const auto& each) { return each.second.empty(); });
}

void ProfileCollector::record(Track track, const Interval& interval) {
  Anchor& anchor = anchors_.at(track.device);
  const double start = anchor.seconds + interval.start->seconds_since(*anchor.marker);
  const double duration = interval.end->seconds_since(*interval.start);
  report_.add(track, interval.name, start, std::max(duration, 0.0));
  // CUDA gives differences as floats, which blur microseconds after some seconds.
  if (start > anchor.seconds + 1) anchor = {interval.start, start};
}

void ProfileCollector::settle() {
  if (!is_active()) return;
  std::unique_lock lock(mutex_);
  if (!exit_deadline_) exit_deadline_ = Clock::now() + exit_patience;
  // Other threads may go on adding work, so an empty list is not certain to come.
  for (collect(); !pending_.empty() && Clock::now() < *exit_deadline_; collect()) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    lock.lock();
  }
}

void ProfileCollector::finish() {
  if (!is_active()) return;
  settle();
  is_finished_ = true;
  const std::lock_guard lock(mutex_);
  std::ofstream file(path_);
  report_.write_trace(file);
  file.close();
  std::string text =
      fmt::format("kiln: {} {}\n{}", file ? "wrote the trace to" : "FAILED to write the trace to",
                  path_.string(), report_.table());
  std::size_t unfinished = 0;
  for (const auto& [track, intervals] : pending_) unfinished += intervals.size();
  if (unfinished > 0) text += fmt::format("Left out, as unfinished at exit: {}.\n", unfinished);
  if (untimed_ > 0) text += fmt::format("Left out, as the device gave no time: {}.\n", untimed_);
  // Not `fmt::print`, which throws if stderr is closed.
  std::fputs(text.c_str(), stderr);
}

}  // namespace kiln::runtime
