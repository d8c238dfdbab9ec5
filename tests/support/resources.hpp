#pragma once

#include <cstddef>
#include <cstdint>

#include "kiln/kiln.hpp"

namespace kiln::test {

inline constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// What `stats()` has counted since `start`.
inline Stats since(const Stats& start) {
  const Stats now = stats();
  return {.kernels_launched = now.kernels_launched - start.kernels_launched,
          .kernels_compiled = now.kernels_compiled - start.kernels_compiled,
          .kernels_loaded = now.kernels_loaded - start.kernels_loaded,
          .plans_built = now.plans_built - start.plans_built,
          .plans_replayed = now.plans_replayed - start.plans_replayed};
}

template <class... Values>
std::uint64_t kernels_to_evaluate(const Values&... values) {
  const Stats start = stats();
  eval(values...);
  return since(start).kernels_launched;
}

/// All that the pool has taken from the system.
inline std::size_t pool_bytes() {
  const MemoryStats memory = memory_stats();
  return memory.in_use + memory.cached;
}

/// Empties the pool's cache, so that any later allocation shows in `pool_bytes`.
inline std::size_t trimmed_pool_bytes() {
  synchronize();
  trim_memory();
  return pool_bytes();
}

/// While it lives, the pool may grow by no more than `bytes`.
class MemoryHeadroom {
 public:
  explicit MemoryHeadroom(std::size_t bytes) { set_memory_limit(trimmed_pool_bytes() + bytes); }
  MemoryHeadroom(const MemoryHeadroom&) = delete;
  MemoryHeadroom& operator=(const MemoryHeadroom&) = delete;
  ~MemoryHeadroom() { set_memory_limit(no_memory_limit); }
};

}  // namespace kiln::test
