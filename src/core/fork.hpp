#pragma once

#include <pthread.h>

#include <atomic>

namespace kiln {

/// How many forks lie between the first call and this process. Threads do not survive one.
inline int fork_generation() {
  static constinit std::atomic<int> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace kiln
