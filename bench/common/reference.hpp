#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "common/random_data.hpp"

// Plain double-precision maths to check results against.
namespace bench::reference {

using Values = std::vector<double>;

inline double sum(const Values& x) { return std::accumulate(x.begin(), x.end(), 0.0); }

inline double gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }

inline Values softmax(Values x) {
  const double largest = std::ranges::max(x);
  for (double& value : x) value = std::exp(value - largest);
  const double total = sum(x);
  for (double& value : x) value /= total;
  return x;
}

inline Values layer_norm(Values x) {
  constexpr double epsilon = 1e-5;
  const auto count = static_cast<double>(x.size());
  const double mean = sum(x) / count;
  for (double& value : x) value -= mean;
  const double variance = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / count;
  for (double& value : x) value /= std::sqrt(variance + epsilon);
  return x;
}

struct Layer {
  Values weight;  ///< `[outputs, inputs]`
  Values bias;

  std::size_t outputs() const { return bias.size(); }
  std::size_t inputs() const { return weight.size() / bias.size(); }
};

/// Linear layers with ReLU between them.
using Mlp = std::vector<Layer>;

/// Every value is exact in f32, so that contenders start from the very same network.
inline Mlp random_mlp(std::span<const std::size_t> widths, RandomData& random) {
  Mlp mlp;
  for (std::size_t i = 0; i + 1 < widths.size(); ++i) {
    const auto draw = [&](std::size_t count) {
      const std::vector<float> values = random.normal(count, 1 / std::sqrt(widths[i]));
      return Values(values.begin(), values.end());
    };
    mlp.push_back({draw(widths[i + 1] * widths[i]), draw(widths[i + 1])});
  }
  return mlp;
}

/// The input, then each layer's output before ReLU; the last entry holds the logits.
inline std::vector<Values> forward(const Mlp& mlp, std::span<const float> input) {
  std::vector<Values> stages{Values(input.begin(), input.end())};
  Values x = stages.back();
  for (const Layer& layer : mlp) {
    Values y = layer.bias;
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] += std::inner_product(x.begin(), x.end(), &layer.weight[i * x.size()], 0.0);
    }
    x = stages.emplace_back(std::move(y));
    for (double& value : x) value = std::max(value, 0.0);
  }
  return stages;
}

}  // namespace bench::reference
