#include "graph/plan_cache.hpp"

#include <algorithm>

#include "core/hash.hpp"
#include "core/settings.hpp"
#include "runtime/counters.hpp"

namespace kiln::graph {
namespace {

constexpr std::size_t most_plans = 1024;

std::string_view bytes_of(const std::vector<Entry>& entries) {
  return {reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(Entry)};
}

std::shared_ptr<const SizedPlan> fit(const std::shared_ptr<const Plan>& plan,
                                     const Signature& signature) {
  std::vector<std::int64_t> slots;
  if (!plan->sizes.run(signature.sizes, slots)) return nullptr;
  return std::make_shared<SizedPlan>(SizedPlan{plan, signature.sizes, std::move(slots)});
}

std::shared_ptr<const Plan> compile(const Signature& signature, ir::Target target,
                                    runtime::DeviceContext& device) {
  const auto plan = std::make_shared<Plan>();
  const std::vector<ir::Kernel> kernels = make_plan(signature, target, *plan);
  const runtime::Module* blas = nullptr;
  try {
    // The library is large, so it is opened only for a plan that wants it.
    if (std::ranges::any_of(plan->kernels, &Plan::Kernel::is_blas)) blas = device.driver->blas();
  } catch (const DeviceError&) {
    if (std::ranges::any_of(signature.entries, [](const Entry& entry) {
          return entry.matmul.engine == MatmulEngine::cublas;
        }))
      throw;
    target.has_blas = false;
    return compile(signature, target, device);
  }
  const std::vector<const runtime::Module*> compiled = device.kernels.get(kernels);
  std::string names;
  std::size_t next = 0;
  for (const Plan::Kernel& kernel : plan->kernels) {
    if (kernel.call != nullptr) {
      names += fmt::format(" {}", kernel.call->name);
      plan->modules.push_back(kernel.call->module);
      continue;
    }
    names += " " + (kernel.is_blas ? "blas" : kernels[next].name);
    plan->modules.push_back(kernel.is_blas ? blas : compiled[next++]);
  }
  log_message("planned {} nodes for {}:{}", signature.entries.size(), device.info.id, names);
  return plan;
}

}  // namespace

std::shared_ptr<const SizedPlan> PlanCache::find(const Signature& signature) {
  const std::string_view key = bytes_of(signature.entries);
  const std::uint64_t hash = digest(key).low;
  const std::lock_guard lock(mutex_);
  const auto [first, last] = variants_.equal_range(hash);
  // A loop mostly repeats its sizes, which spares running the size programs.
  for (const bool must_repeat : {true, false}) {
    for (auto& [unused, variant] : std::ranges::subrange(first, last)) {
      if ((must_repeat && variant.latest->sizes != signature.sizes) ||
          bytes_of(variant.latest->plan->entries) != key)
        continue;
      std::shared_ptr<const SizedPlan> sized =
          must_repeat ? variant.latest : fit(variant.latest->plan, signature);
      if (!sized) continue;
      if (!must_repeat) variant.latest = sized;
      variant.last_use = ++clock_;
      return sized;
    }
  }
  return nullptr;
}

std::shared_ptr<const SizedPlan> PlanCache::build(const Signature& signature,
                                                  runtime::DeviceContext& device) {
  const std::shared_ptr<const Plan> plan = compile(signature, device.target, device);
  runtime::count(runtime::counters().plans_built);
  std::shared_ptr<const SizedPlan> sized = fit(plan, signature);
  expect(sized != nullptr, "a plan rejects the sizes that it was made for");

  const std::lock_guard lock(mutex_);
  if (variants_.size() == most_plans) {
    variants_.erase(std::ranges::min_element(
        variants_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
  variants_.emplace(digest(bytes_of(signature.entries)).low, Variant{sized, ++clock_});
  return sized;
}

}  // namespace kiln::graph
