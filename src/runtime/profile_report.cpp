#include "runtime/profile_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>
#include <set>

namespace kiln::runtime {
namespace {

using nlohmann::json;

/// Short, and with nothing that would break a line or steer a terminal.
std::string shown(std::string_view name) {
  constexpr std::size_t longest = 200;
  std::string text(name.substr(0, longest));
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return name.size() > longest ? text + "..." : text;
}

double microseconds(double seconds) { return std::round(seconds * 1e9) / 1e3; }

}  // namespace

int ProfileReport::add_device(std::string name) {
  devices_.push_back(std::move(name));
  return static_cast<int>(devices_.size());
}

void ProfileReport::add(Track track, std::string_view name, double start, double duration) {
  auto total = totals_.find(name);
  if (total == totals_.end()) total = totals_.emplace(name, Total{}).first;
  ++total->second.calls;
  total->second.seconds += duration;
  if (events_.size() < most_events_) {
    events_.push_back({track, &total->first, start, duration});
  } else {
    ++left_out_;
  }
}

void ProfileReport::write_trace(std::ostream& out) const {
  // An event at a time, since a whole document would take many times the memory.
  const char* separator = "\n";
  const auto write = [&](const json& event) {
    out << std::exchange(separator, ",\n")
        << event.dump(-1, ' ', false, json::error_handler_t::replace);
  };
  out << R"({"otherData":)" << json{{"events_left_out", left_out_}} << R"(,"traceEvents":[)";
  for (std::size_t i = 0; i < devices_.size(); ++i)
    write(
        {{"ph", "M"}, {"name", "process_name"}, {"pid", i + 1}, {"args", {{"name", devices_[i]}}}});
  std::set<Track> named;
  for (const Event& event : events_) {
    const auto [device, stream] = event.track;
    if (named.insert(event.track).second) {
      write({{"ph", "M"},
             {"name", "thread_name"},
             {"pid", device},
             {"tid", stream},
             {"args", {{"name", "stream"}}}});
    }
    write({{"ph", "X"},
           {"name", shown(*event.name)},
           {"pid", device},
           {"tid", stream},
           {"ts", microseconds(event.start)},
           {"dur", microseconds(event.duration)}});
  }
  out << "\n]}\n";
}

std::string ProfileReport::table() const {
  std::vector<std::pair<std::string_view, Total>> rows(totals_.begin(), totals_.end());
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second.seconds; });
  double all = 0;
  for (const auto& [name, total] : rows) all += total.seconds;
  std::string text = fmt::format("{:>10} {:>12} {:>12} {:>7}  {}\n", "calls", "total ms", "mean us",
                                 "share", "kernel");
  for (const auto& [name, total] : rows) {
    text += fmt::format("{:>10} {:>12.3f} {:>12.2f} {:>6.1f}%  {}\n", total.calls,
                        total.seconds * 1e3, total.seconds * 1e6 / static_cast<double>(total.calls),
                        all > 0 ? 100 * total.seconds / all : 0, shown(name));
  }
  if (left_out_ > 0) {
    text += fmt::format(
        "The trace is capped at {} events, and leaves out the last {}; the table counts them.\n",
        most_events_, left_out_);
  }
  return text;
}

}  // namespace kiln::runtime
