#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "kiln/nn/optimizers.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "tensor/evaluate.hpp"
#include "tensor/primitives.hpp"

namespace kiln::nn {
namespace {

void check_decay(const char* name, double decay) {
  if (!(decay >= 0 && decay < 1)) fail("{} is {}; it must be in [0, 1)", name, decay);
}

}  // namespace

void Optimizer::apply(std::span<Tensor* const> parameters,
                      std::span<const Tensor* const> gradients) {
  if (gradients.size() != parameters.size())
    fail("step: {} parameters but {} gradients", parameters.size(), gradients.size());
  const std::size_t states = states_per_parameter_;
  if (steps_taken_ == 0) {
    state_.clear();
    // In f32 even for 16-bit parameters, and stored now so that every step has the same plan.
    for (const Tensor* parameter : parameters) {
      for (std::size_t i = 0; i < states; ++i)
        eval(state_.emplace_back(zeros_like(widen(*parameter))));
    }
  }
  if (state_.size() != states * parameters.size()) {
    fail("step: {} parameters, but earlier steps had {}; use one optimiser for each model",
         parameters.size(), state_.size() / states);
  }

  std::vector<Tensor> next = state_;
  next.reserve(state_.size() + parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = *parameters[i];
    const Shape& shape = parameter.shape();
    if (gradients[i]->shape() != shape)
      fail("step: parameter {} has shape {}, but its gradient has {}", i, shape,
           gradients[i]->shape());
    if (states > 0 && state_[i * states].shape() != shape) {
      fail("step: parameter {} has shape {}, but in earlier steps had {}", i, shape,
           state_[i * states].shape());
    }
    Tensor updated =
        update(widen(parameter), widen(*gradients[i]), std::span(next).subspan(i * states, states));
    next.push_back(astype(updated, parameter.dtype()));
  }

  std::vector<const Tensor*> results;
  std::vector<const Tensor*> replaced;
  results.reserve(next.size());
  replaced.reserve(next.size());
  for (const Tensor& tensor : next) results.push_back(&tensor);
  for (const Tensor& tensor : state_) replaced.push_back(&tensor);
  replaced.insert(replaced.end(), parameters.begin(), parameters.end());
  eval_replacing(results, replaced);

  for (std::size_t i = 0; i < state_.size(); ++i) state_[i] = std::move(next[i]);
  for (std::size_t i = 0; i < parameters.size(); ++i)
    *parameters[i] = std::move(next[state_.size() + i]);
  ++steps_taken_;
}

SGD::SGD(double rate, double momentum)
    : Optimizer(rate, momentum > 0 ? 1 : 0), momentum_(momentum) {
  check_decay("SGD: momentum", momentum);
}

Tensor SGD::update(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state) const {
  if (state.empty()) return parameter - learning_rate * gradient;
  Tensor& velocity = state[0];
  velocity = momentum_ * velocity + gradient;
  return parameter - learning_rate * velocity;
}

Adam::Adam(double rate, double beta1, double beta2, double epsilon)
    : Optimizer(rate, 2), beta1_(beta1), beta2_(beta2), epsilon_(epsilon) {
  check_decay("Adam: beta1", beta1);
  check_decay("Adam: beta2", beta2);
}

Tensor Adam::update(const Tensor& parameter, const Tensor& gradient,
                    std::span<Tensor> state) const {
  Tensor& first_moment = state[0];
  Tensor& second_moment = state[1];
  first_moment = beta1_ * first_moment + (1 - beta1_) * gradient;
  second_moment = beta2_ * second_moment + (1 - beta2_) * square(gradient);
  // Both bias corrections fold into the two scalars.
  const auto step = static_cast<double>(steps_taken() + 1);
  const double scale = std::sqrt(1 - std::pow(beta2_, step));
  const double rate = learning_rate * scale / (1 - std::pow(beta1_, step));
  return parameter - rate * first_moment / (sqrt(second_moment) + epsilon_ * scale);
}

}  // namespace kiln::nn
