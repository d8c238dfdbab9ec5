#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

namespace bench {

inline constexpr int warm_up_calls = 3;
/// About how long the timed rounds of one case take in all.
inline constexpr double default_budget_seconds = 0.2;

/// The host's time per call: the median over rounds of back-to-back calls that end in one `wait`.
/// harness/peers/timing.py times the Python peers in the same way; change the two together.
template <class Call, class Wait>
double seconds_per_call(Call call, Wait wait, double budget_seconds) {
  constexpr int planned_rounds = 8;
  constexpr std::size_t fewest_rounds = 3;
  const double round_seconds = budget_seconds / planned_rounds;

  const auto run_round = [&](std::int64_t calls) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < calls; ++i) call();
    wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  run_round(warm_up_calls);
  // The shortest of two tries, so that one stall cannot leave the rounds too short.
  std::int64_t calls = 1;
  while (std::min(run_round(calls), run_round(calls)) < round_seconds / 2) calls *= 2;

  std::vector<double> rounds;
  for (double spent = 0; spent < budget_seconds || rounds.size() < fewest_rounds;) {
    spent += rounds.emplace_back(run_round(calls));
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2] / static_cast<double>(calls);
}

}  // namespace bench
