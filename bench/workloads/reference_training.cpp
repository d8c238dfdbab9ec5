#include "workloads/reference_training.hpp"

#include <algorithm>
#include <cmath>

namespace bench::reference {
namespace {

Mlp zeros_like(const Mlp& mlp) {
  Mlp zeros;
  for (const Layer& layer : mlp) {
    zeros.push_back({Values(layer.weight.size()), Values(layer.bias.size())});
  }
  return zeros;
}

/// Adds to the layer's `gradient`, and returns the loss's slope with respect to its input `x`.
Values backward(const Layer& layer, const Values& x, const Values& slope, Layer& gradient) {
  Values input_slope(x.size());
  for (std::size_t out = 0; out < slope.size(); ++out) {
    if (slope[out] == 0) continue;
    gradient.bias[out] += slope[out];
    for (std::size_t in = 0; in < x.size(); ++in) {
      gradient.weight[out * x.size() + in] += slope[out] * x[in];
      input_slope[in] += slope[out] * layer.weight[out * x.size() + in];
    }
  }
  return input_slope;
}

}  // namespace

Example random_example(const Mlp& mlp, RandomData& random) {
  const auto nears_zero = [](const Values& stage) {
    return std::ranges::any_of(stage, [](double value) { return std::abs(value) < 1e-5; });
  };
  while (true) {
    Example example{random.normal(mlp.front().inputs()), random.below(mlp.back().outputs())};
    const std::vector<Values> stages = forward(mlp, example.input);
    if (std::none_of(stages.begin() + 1, stages.end() - 1, nears_zero)) return example;
  }
}

LossAndGradient loss_and_gradient(const Mlp& mlp, const std::vector<Example>& batch) {
  double rows = 0;
  for (const Example& example : batch) rows += static_cast<double>(example.copies);

  LossAndGradient result{0, zeros_like(mlp)};
  for (const Example& example : batch) {
    const double share = static_cast<double>(example.copies) / rows;
    std::vector<Values> stages = forward(mlp, example.input);
    Values slope = softmax(stages.back());
    result.loss -= share * std::log(slope[example.label]);
    slope[example.label] -= 1;
    for (double& value : slope) value *= share;

    for (std::size_t layer = mlp.size() - 1; layer > 0; --layer) {
      Values& x = stages[layer];
      for (double& value : x) value = std::max(value, 0.0);
      slope = backward(mlp[layer], x, slope, result.gradient[layer]);
      for (std::size_t i = 0; i < x.size(); ++i) slope[i] *= x[i] > 0;
    }
    backward(mlp[0], stages[0], slope, result.gradient[0]);
  }
  return result;
}

Adam::Adam(const Mlp& mlp, double learning_rate)
    : learning_rate_(learning_rate), mean_(zeros_like(mlp)), mean_square_(mean_) {}

void Adam::step(Mlp& mlp, const Mlp& gradient) {
  constexpr double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  ++steps_;
  const double correction1 = 1 - std::pow(beta1, steps_);
  const double correction2 = 1 - std::pow(beta2, steps_);
  for (std::size_t layer = 0; layer < mlp.size(); ++layer) {
    for (Values Layer::*part : {&Layer::weight, &Layer::bias}) {
      Values &m = mean_[layer].*part, &v = mean_square_[layer].*part;
      const Values& g = gradient[layer].*part;
      for (std::size_t i = 0; i < g.size(); ++i) {
        m[i] = beta1 * m[i] + (1 - beta1) * g[i];
        v[i] = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
        (mlp[layer].*part)[i] -=
            learning_rate_ * m[i] / correction1 / (std::sqrt(v[i] / correction2) + epsilon);
      }
    }
  }
}

}  // namespace bench::reference
