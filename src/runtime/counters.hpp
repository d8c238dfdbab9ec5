#pragma once

#include <atomic>
#include <cstdint>

#include "kiln/runtime/stats.hpp"

namespace kiln::runtime {

/// What `stats()` reads. Change a field only through `count`.
Stats& counters();

inline void count(std::uint64_t& counter, std::uint64_t amount = 1) {
  std::atomic_ref(counter).fetch_add(amount, std::memory_order_relaxed);
}

}  // namespace kiln::runtime
