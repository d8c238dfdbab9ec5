#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kiln/tensor/parameters.hpp"

namespace kiln::nn {

/// Updates parameters from their gradients, and keeps the state that this needs.
class Optimizer {
 public:
  /// May change between steps at no cost.
  double learning_rate;

  virtual ~Optimizer() = default;

  /// Queues one update, fused with the pending gradients. If it throws, the parameters and the
  /// optimiser are as they were.
  template <Parameters P>
  void step(P& parameters, const P& gradients) {
    std::vector<const Tensor*> gradient_list;
    detail::append_tensors(gradients, gradient_list);
    apply(ParameterVisitor::collect(parameters), gradient_list);
  }

  std::int64_t steps_taken() const { return steps_taken_; }

 protected:
  Optimizer(double rate, int states_per_parameter)
      : learning_rate(rate), states_per_parameter_(states_per_parameter) {}
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer&) = default;

  /// Returns the new parameter, and replaces its `state`, which starts as zeros.
  virtual Tensor update(const Tensor& parameter, const Tensor& gradient,
                        std::span<Tensor> state) const = 0;

 private:
  void apply(std::span<Tensor* const> parameters, std::span<const Tensor* const> gradients);

  int states_per_parameter_;
  std::vector<Tensor> state_;
  std::int64_t steps_taken_ = 0;
};

/// Stochastic gradient descent, with PyTorch's form of momentum.
class SGD final : public Optimizer {
 public:
  explicit SGD(double rate, double momentum = 0);

 private:
  Tensor update(const Tensor& parameter, const Tensor& gradient,
                std::span<Tensor> state) const override;

  double momentum_;
};

/// Adam with bias correction, as in PyTorch.
class Adam final : public Optimizer {
 public:
  explicit Adam(double rate = 1e-3, double beta1 = 0.9, double beta2 = 0.999,
                double epsilon = 1e-8);

 private:
  Tensor update(const Tensor& parameter, const Tensor& gradient,
                std::span<Tensor> state) const override;

  double beta1_;
  double beta2_;
  double epsilon_;
};

}  // namespace kiln::nn
