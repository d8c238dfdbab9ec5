#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "kiln/nn/optimizers.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "tensor/elementwise_op.hpp"
#include "tensor/evaluate.hpp"
#include "tensor/primitives.hpp"

namespace kiln::nn {
namespace {

constexpr Function add_scaled{"add_scaled", Cost::cheap,
                              [](const Operands& x) { return lang::fma(x[1], x[2], x[0]); }};

/// Moves `average` towards `sample`. Under a gradient of zero it would end up subnormal for good,
/// which is many times slower on some CPUs, so just above that range it becomes zero.
lang::Value decay(const lang::Value& average, const lang::Value& sample,
                  const lang::Value& weight) {
  const lang::Value moved = lang::fma(sample - average, weight, average);
  return lang::select(lang::abs(moved) < (moved.type() == DType::f32 ? 0x1p-120 : 0x1p-1016), 0,
                      moved);
}

/// `function` of two tensors of one shape and type, and a number.
Tensor combine(const Function& function, const Tensor& a, const Tensor& b, double number) {
  return map(a.device(), function, a.dtype(), a.shape(),
             {input(a), input(b), input(number, a.dtype())});
}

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
    check_same_device("step", parameter, *gradients[i]);
    if (Tape::follows(parameter) || Tape::follows(*gradients[i]))
      fail(
          "step: an optimiser cannot be differentiated through; write the update with tensor "
          "operations");
    const Tensor wide = widen(parameter);
    const std::span<Tensor> state = std::span(next).subspan(i * states, states);
    if (states > 0 && (state[0].shape() != shape || state[0].dtype() != wide.dtype() ||
                       state[0].device() != wide.device())) {
      fail("step: parameter {} is {} {} on {}, but in earlier steps had {} {} on {}", i,
           parameter.dtype(), shape, wide.device().id(), state[0].dtype(), state[0].shape(),
           state[0].device().id());
    }
    next.push_back(
        astype(update(wide, astype(*gradients[i], wide.dtype()), state), parameter.dtype()));
  }

  std::vector<const Tensor*> results;
  std::vector<const Tensor*> replaced;
  results.reserve(next.size());
  replaced.reserve(next.size());
  for (const Tensor& tensor : next) results.push_back(&tensor);
  for (const Tensor& tensor : state_) replaced.push_back(&tensor);
  replaced.insert(replaced.end(), parameters.begin(), parameters.end());
  // A module may list a shared tensor twice, and each must count as only one handle.
  std::ranges::sort(replaced);
  replaced.erase(std::ranges::unique(replaced).begin(), replaced.end());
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
  if (!state.empty()) state[0] = combine(add_scaled, gradient, state[0], momentum_);
  return combine(add_scaled, parameter, state.empty() ? gradient : state[0], -learning_rate);
}

Adam::Adam(double rate, double beta1, double beta2, double epsilon)
    : Optimizer(rate, 2), beta1_(beta1), beta2_(beta2), epsilon_(epsilon) {
  check_decay("Adam: beta1", beta1);
  check_decay("Adam: beta2", beta2);
}

Tensor Adam::update(const Tensor& parameter, const Tensor& gradient,
                    std::span<Tensor> state) const {
  // Four nodes and not eleven: recording is most of a small step's time on a GPU.
  static constexpr Function average{"average", Cost::cheap,
                                    [](const Operands& x) { return decay(x[0], x[1], x[2]); }};
  static constexpr Function average_square{"average_square", Cost::cheap, [](const Operands& x) {
                                             return decay(x[0], x[1] * x[1], x[2]);
                                           }};
  static constexpr Function normalize{"normalize", Cost::costly, [](const Operands& x) {
                                        return x[0] / (lang::sqrt(x[1]) + x[2]);
                                      }};
  Tensor& mean = state[0];
  Tensor& mean_square = state[1];
  mean = combine(average, mean, gradient, 1 - beta1_);
  mean_square = combine(average_square, mean_square, gradient, 1 - beta2_);
  // Both bias corrections fold into the scalars.
  const auto step = static_cast<double>(steps_taken() + 1);
  const double scale = std::sqrt(1 - std::pow(beta2_, step));
  const Tensor direction = combine(normalize, mean, mean_square, epsilon_ * scale);
  return combine(add_scaled, parameter, direction,
                 -learning_rate * scale / (1 - std::pow(beta1_, step)));
}

}  // namespace kiln::nn
