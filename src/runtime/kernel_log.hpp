#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/backend.hpp"

// What users' kernels tell the host: the first fault, and whatever they print.
namespace kiln::runtime {

/// Device memory for one fault, and then u32 words of prints: their count, and for each print its
/// site and two words for each value.
struct LogPage {
  static constexpr std::size_t fault_bytes = 16;
  static constexpr std::uint32_t print_words = 1 << 18;

  Address fault_address() const;
  Address print_address() const { return fault_address() + fault_bytes; }

  Allocation memory;
  /// Held while queueing a kernel that prints, and while emptying the page.
  std::mutex mutex;
};

/// The pages that a stream's work writes to: its own, and those of the graphs that it has replayed.
class KernelLog {
 public:
  explicit KernelLog(Timeline& timeline) : timeline_(timeline) {}

  LogPage& page();
  /// After queueing a kernel that may write to `page()`.
  void note_launch() { launches_.fetch_add(1, std::memory_order_release); }
  void note_replay(KernelLog& captured);
  bool is_used() const { return launches_.load(std::memory_order_acquire) != 0; }

  /// Prints and throws what has been reported. Call it after waiting for `reader`, which may be
  /// another stream of the device.
  void deliver(Timeline& reader);

 private:
  Timeline& timeline_;
  std::mutex mutex_;
  std::atomic<LogPage*> own_ = nullptr;
  std::vector<std::shared_ptr<LogPage>> pages_;
  std::atomic<std::uint64_t> launches_ = 0;
  std::atomic<std::uint64_t> launches_seen_ = 0;
};

/// Keeps the logs of dropped streams until their work is done and someone has heard them.
class OrphanLogs {
 public:
  void add(std::shared_ptr<Timeline> timeline);
  void deliver(Timeline& reader);

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Timeline>> timelines_;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace kiln::runtime
