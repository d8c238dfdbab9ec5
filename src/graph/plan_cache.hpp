#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "graph/plan.hpp"
#include "runtime/device_context.hpp"

namespace kiln::graph {

/// A plan, with its size program worked out for one set of sizes.
struct SizedPlan {
  std::shared_ptr<const Plan> plan;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> slots;
};

/// A device's most recently used plans.
class PlanCache {
 public:
  /// Null on a miss.
  std::shared_ptr<const SizedPlan> find(const Signature& signature);
  /// Plans and compiles, with no lock held, and keeps the result.
  std::shared_ptr<const SizedPlan> build(const Signature& signature,
                                         runtime::DeviceContext& device);

 private:
  struct Variant {
    std::shared_ptr<const SizedPlan> latest;
    std::uint64_t last_use;
  };

  std::mutex mutex_;
  std::unordered_multimap<std::uint64_t, Variant> variants_;
  std::uint64_t clock_ = 0;
};

}  // namespace kiln::graph
