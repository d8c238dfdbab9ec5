#pragma once

#include <cstdint>

namespace kiln {

/// Counts since the process began, over all devices and threads.
struct Stats {
  std::uint64_t kernels_launched = 0;
  std::uint64_t kernels_compiled = 0;  ///< Built by a compiler: found in neither cache.
  std::uint64_t kernels_loaded = 0;    ///< Made ready to launch, by compiling or from the disk.
  std::uint64_t plans_built = 0;       ///< Evaluations that had to plan.
  std::uint64_t plans_replayed = 0;    ///< Evaluations that replayed an earlier plan.
};

Stats stats();

}  // namespace kiln
