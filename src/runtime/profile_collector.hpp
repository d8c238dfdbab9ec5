#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <mutex>

#include "core/fork.hpp"
#include "runtime/backend.hpp"
#include "runtime/profile_report.hpp"

namespace kiln::runtime {

/// Turns markers into times as the devices pass them, and writes the process's report at exit.
class ProfileCollector {
 public:
  using Track = ProfileReport::Track;

  struct Interval {
    std::string name;
    std::shared_ptr<Marker> start;
    std::shared_ptr<Marker> end;
  };

  /// Throws unless the file that `KILN_PROFILE` names can be written.
  static ProfileCollector& instance();

  /// False in a forked child, and once the report is written.
  bool is_active() const { return generation_ == fork_generation() && !is_finished_; }
  /// Waits for a device's first queue, to set its clock against the host's.
  Track add_stream(const DeviceInfo& device, Queue& queue);
  void add(Track track, Interval interval);
  /// At exit, gives queued work a while to finish.
  void settle();

 private:
  using Clock = std::chrono::steady_clock;

  /// A marker of a device, and its time in the trace.
  struct Anchor {
    std::shared_ptr<Marker> marker;
    double seconds;
  };

  ProfileCollector();
  /// Needs `mutex_`.
  void collect();
  void record(Track track, const Interval& interval);
  void finish();

  const int generation_ = fork_generation();
  const Clock::time_point start_ = Clock::now();
  /// Absolute, since the program may change its folder.
  const std::filesystem::path path_;
  std::atomic<bool> is_finished_ = false;
  std::mutex mutex_;
  ProfileReport report_;
  std::map<std::string, int> devices_;
  std::map<int, Anchor> anchors_;
  std::map<Track, std::deque<Interval>> pending_;
  int streams_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t untimed_ = 0;
  std::optional<Clock::time_point> exit_deadline_;
};

}  // namespace kiln::runtime
