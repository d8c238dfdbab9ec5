#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/reference.hpp"

namespace bench::reference {

/// A row of a batch, and how many times it occurs there.
struct Example {
  std::vector<float> input;
  std::size_t label = 0;
  std::size_t copies = 0;
};

/// An example that leaves no ReLU so near zero that f32 rounding could flip its derivative.
Example random_example(const Mlp& mlp, RandomData& random);

struct LossAndGradient {
  double loss = 0;
  Mlp gradient;
};

/// The mean cross-entropy of the batch.
LossAndGradient loss_and_gradient(const Mlp& mlp, const std::vector<Example>& batch);

/// Adam with PyTorch's default betas and epsilon.
class Adam {
 public:
  Adam(const Mlp& mlp, double learning_rate);
  void step(Mlp& mlp, const Mlp& gradient);

 private:
  double learning_rate_;
  int steps_ = 0;
  Mlp mean_, mean_square_;
};

}  // namespace bench::reference
