#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace kiln::cpu {

/// `KILN_THREADS`, or the CPUs that the process may run on and has the quota for.
int thread_count();

/// Runs a job's blocks on the calling thread and `thread_count() - 1` others, which spin briefly
/// between jobs and then sleep.
class Workers {
 public:
  struct Job {
    void (*run)(const void* context, std::int64_t first, std::int64_t last);
    const void* context;
    std::int64_t blocks;
  };

  /// Starts the threads on first use, and again in a forked child.
  static Workers& instance();

  /// Returns when every block has run. While another job has the workers, this one runs alone.
  void run(const Job& job);

 private:
  /// Each thread starts on the same share of every job, which keeps its data in that core's cache,
  /// and then helps with the others'.
  struct alignas(64) Share {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  Workers();
  void serve(int thread);
  void drain(int thread);

  std::vector<Share> shares_;
  std::atomic<bool> is_taken_ = false;
  /// Odd while a job is open to workers.
  alignas(64) std::atomic<std::uint32_t> epoch_ = 0;
  Job job_{};
  std::int64_t grain_ = 1;
  alignas(64) std::atomic<int> helpers_ = 0;
};

}  // namespace kiln::cpu
