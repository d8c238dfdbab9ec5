#include "runtime/counters.hpp"

namespace kiln {

Stats& runtime::counters() {
  static constinit Stats totals;
  return totals;
}

Stats stats() {
  const auto read = [](std::uint64_t& counter) {
    return std::atomic_ref(counter).load(std::memory_order_relaxed);
  };
  Stats& totals = runtime::counters();
  return {read(totals.kernels_launched), read(totals.kernels_compiled), read(totals.kernels_loaded),
          read(totals.plans_built), read(totals.plans_replayed)};
}

}  // namespace kiln
