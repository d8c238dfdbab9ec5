#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "common/reference.hpp"
#include "common/workload.hpp"

// The inputs and checks of the workloads that both Kiln and LibTorch run from C++.
namespace bench {

/// `x = x*b + a`, five times. As `0 < b < 1`, `x` settles at `a / (1 - b)`: finite and normal.
struct TinyOpsProblem {
  static constexpr std::string_view name = "tiny-ops";
  static constexpr std::string_view size_names = "LENGTH";
  static constexpr int repeats = 5;

  std::vector<float> x, a, b;

  TinyOpsProblem(const Sizes& sizes, RandomData& random)
      : x(random.normal(sizes[0])),
        a(random.normal(sizes[0], 0.25, 2)),
        b(random.normal(sizes[0], 0.1, 0.5)) {}

  /// `result` is that of one call on `x`.
  Checks check(const std::vector<float>& result) const {
    reference::Values expected(x.begin(), x.end());
    for (std::size_t i = 0; i < x.size(); ++i) {
      for (int repeat = 0; repeat < repeats; ++repeat) expected[i] = expected[i] * b[i] + a[i];
    }
    return {{"result", relative_error(result, expected), f32_tolerance}};
  }
};

/// Upload observations, run an MLP, sample an action for each, and read the actions back.
struct PolicyProblem {
  static constexpr std::string_view name = "policy-step";
  static constexpr std::string_view size_names = "BATCHxINPUTSxHIDDENxHIDDENxACTIONS";

  std::size_t batch, inputs, actions;
  reference::Mlp mlp;
  std::vector<float> observations;

  PolicyProblem(const Sizes& sizes, RandomData& random)
      : batch(sizes[0]),
        inputs(sizes[1]),
        actions(sizes.back()),
        mlp(reference::random_mlp(std::span(sizes).subspan(1), random)),
        observations(random.normal(batch * inputs)) {}

  /// `step()` returns the actions of one more call, whose frequencies must fit the logits.
  template <class Step>
  Checks check(const std::vector<float>& logits, Step step,
               double tolerance = f32_tolerance) const {
    constexpr int draws = 500;
    constexpr double most_deviations = 6;

    std::vector<int> counts(batch * actions);
    for (int draw = 0; draw < draws; ++draw) {
      const std::vector<std::int64_t> chosen = step();
      for (std::size_t row = 0; row < batch; ++row) {
        const auto action = static_cast<std::size_t>(chosen.at(row));
        if (action >= actions) throw std::out_of_range("sampled an action that does not exist");
        ++counts[row * actions + action];
      }
    }

    RelativeError logit_error;
    double deviations = 0;
    for (std::size_t row = 0; row < batch; ++row) {
      const auto observation = std::span(observations).subspan(row * inputs, inputs);
      const reference::Values expected = reference::forward(mlp, observation).back();
      const reference::Values chances = reference::softmax(expected);
      for (std::size_t action = 0; action < actions; ++action) {
        const std::size_t i = row * actions + action;
        logit_error.add(logits.at(i), expected[action]);
        const double mean = draws * chances[action];
        // The 1 allows for rare actions, whose counts are far from normally distributed.
        const double deviation = std::sqrt(mean * (1 - chances[action])) + 1;
        deviations = std::max(deviations, std::abs(counts[i] - mean) / deviation);
      }
    }
    return {{"logits", logit_error.value(), tolerance},
            {"action frequencies", deviations, most_deviations}};
  }
};

}  // namespace bench
