#include "backend/cpu/workers.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "backend/cpu/cgroup.hpp"
#include "core/settings.hpp"

namespace kiln::cpu {
namespace {

/// Long enough to bridge the host's work between two steps of a loop; waking takes about as long.
constexpr std::chrono::microseconds spin_time{100};

/// Whether `is_ready` came true within the spin time.
template <class Predicate>
bool spin_until(Predicate is_ready) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int i = 0; i < 32; ++i) {
      if (is_ready()) return true;
      __builtin_ia32_pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

int thread_count() {
  static const int count = [] {
    if (settings().threads > 0) return settings().threads;
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    const int cpus = std::max(CPU_COUNT(&allowed), 1);
    return std::min(cpus, cgroup_cpu_limit("/").value_or(cpus));
  }();
  return count;
}

Workers& Workers::instance() {
  static std::atomic<Workers*> current = nullptr;
  static std::mutex starting;
  if (current == nullptr) {
    const std::lock_guard lock(starting);
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
    if (current == nullptr) current = new Workers;
  }
  return *current;
}

Workers::Workers() : shares_(thread_count()) {
  for (int thread = 1; thread < thread_count(); ++thread)
    std::thread(&Workers::serve, this, thread).detach();
}

void Workers::run(const Job& job) {
  if (is_taken_.exchange(true, std::memory_order_acquire))
    return job.run(job.context, 0, job.blocks);
  const std::int64_t threads = std::ssize(shares_);
  job_ = job;
  grain_ = std::max<std::int64_t>(job.blocks / (16 * threads), 1);
  for (std::int64_t thread = 0; thread < threads; ++thread) {
    shares_[thread].next.store(job.blocks * thread / threads, std::memory_order_relaxed);
    shares_[thread].end = job.blocks * (thread + 1) / threads;
  }
  ++epoch_;
  epoch_.notify_all();
  drain(0);
  // Every block is now claimed, so only workers that are inside matter; sleepers delay nothing.
  ++epoch_;
  while (!spin_until([&] { return helpers_ == 0; })) std::this_thread::yield();
  is_taken_.store(false, std::memory_order_release);
}

void Workers::serve(int thread) {
  std::uint32_t seen = 0;
  for (;;) {
    if (!spin_until([&] { return epoch_ != seen; })) epoch_.wait(seen);
    seen = epoch_;
    if (seen % 2 == 0) continue;
    ++helpers_;
    if (epoch_ == seen) drain(thread);
    --helpers_;
  }
}

void Workers::drain(int thread) {
  for (std::size_t i = 0; i < shares_.size(); ++i) {
    Share& share = shares_[(thread + i) % shares_.size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const std::int64_t first = share.next.fetch_add(grain_, std::memory_order_relaxed);
      if (first < share.end) job_.run(job_.context, first, std::min(first + grain_, share.end));
    }
  }
}

}  // namespace kiln::cpu
