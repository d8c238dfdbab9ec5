#pragma once

#include <cstdint>
#include <deque>
#include <iosfwd>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::runtime {

/// Timed work, and the trace and the table that are made of it. Names may be any bytes.
class ProfileReport {
 public:
  struct Track {
    int device;
    int stream;
    friend auto operator<=>(const Track&, const Track&) = default;
  };

  /// The trace keeps the first `most_events`; the table counts all.
  explicit ProfileReport(std::size_t most_events) : most_events_(most_events) {}

  /// Returns its number, for a `Track`.
  int add_device(std::string name);
  /// The times are in seconds.
  void add(Track track, std::string_view name, double start, double duration);

  /// In Chrome's JSON format: a process for each device, and a thread for each stream.
  void write_trace(std::ostream& out) const;
  std::string table() const;

 private:
  struct Total {
    std::uint64_t calls = 0;
    double seconds = 0;
  };
  struct Event {
    Track track;
    const std::string* name;
    double start;
    double duration;
  };

  std::size_t most_events_;
  std::uint64_t left_out_ = 0;
  std::vector<std::string> devices_;
  std::map<std::string, Total, std::less<>> totals_;
  std::deque<Event> events_;
};

}  // namespace kiln::runtime
