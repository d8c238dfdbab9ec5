#include "kiln/tensor/autodiff.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "kiln/tensor/creation.hpp"
#include "tensor/tape.hpp"

namespace kiln {

Tensor stop_gradient(const Tensor& x) { return Tape::untracked(x); }

namespace detail {
namespace {

std::size_t begin_tape(const std::vector<Tensor*>& inputs) {
  for (const Tensor* input : inputs) {
    if (!is_floating(input->dtype())) {
      fail(
          "value_and_grad: a parameter of shape {} is {}; only floating tensors have gradients, so "
          "pass it as a later argument",
          input->shape(), input->dtype());
    }
  }
  return Tape::begin(inputs);
}

}  // namespace

Differentiation::Differentiation(std::vector<Tensor*> inputs)
    : inputs_(std::move(inputs)), first_entry_(begin_tape(inputs_)) {}

Differentiation::~Differentiation() { Tape::end(); }

void Differentiation::finish(const Tensor& value, bool must_use_an_input) {
  if (value.size() != 1 || !is_floating(value.dtype())) {
    fail(
        "value_and_grad: the function returned {} of shape {}; it must return one floating value, "
        "so take a sum or a mean",
        value.dtype(), value.shape());
  }
  std::vector<Tensor> gradients = Tape::gradients(value, first_entry_, inputs_.size());
  if (must_use_an_input && std::ranges::none_of(gradients, &Tensor::has_value)) {
    fail(
        "value_and_grad: the result depends on no parameter; use the module that the function is "
        "given, not a captured one");
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    *inputs_[i] = gradients[i].has_value() ? std::move(gradients[i]) : zeros_like(*inputs_[i]);
  }
}

}  // namespace detail
}  // namespace kiln
