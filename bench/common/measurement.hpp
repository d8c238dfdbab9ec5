#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>
#include <nlohmann/json.hpp>
#include <span>
#include <sstream>
#include <string>

#include "common/timing.hpp"
#include "common/workload.hpp"

namespace bench {

/// One contender on one case. As JSON, it is what harness/results.py reads.
struct Measurement {
  std::string spec;
  double seconds = 0;   ///< Zero if it did not run.
  double error = 0;     ///< Of the workload's first check.
  std::string failure;  ///< Empty if it ran and passed its checks.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, spec, seconds, error, failure)

inline std::string describe_failures(const Checks& checks) {
  std::ostringstream text;
  for (const Check& check : checks) {
    if (check.passed()) continue;
    if (text.tellp() > 0) text << "; ";
    text << "wrong " << check.what << ": error " << check.error << ", limit " << check.tolerance;
  }
  return text.str();
}

/// Makes, times and checks one case. `wait` returns once the device is idle.
template <class Wait>
Measurement measure(std::span<const WorkloadType> types, const std::string& spec,
                    std::uint64_t seed, Wait wait, double budget_seconds = default_budget_seconds) {
  Measurement result{.spec = spec, .failure = ""};
  try {
    RandomData random(seed);
    const auto workload = make_workload(types, spec, random);
    result.seconds = seconds_per_call([&] { workload->call(); }, wait, budget_seconds);
    const Checks checks = workload->check();
    result.error = checks.front().error;
    result.failure = describe_failures(checks);
  } catch (const std::exception& error) {
    result.failure = error.what();
  }
  return result;
}

}  // namespace bench
