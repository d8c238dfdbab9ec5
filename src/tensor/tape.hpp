#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

#include "kernels/function.hpp"
#include "kiln/tensor/tensor.hpp"

namespace kiln {

/// An operation as its derivative sees it.
struct Step {
  /// The gradient of input `which`, from that of the result. Written in ordinary operations, so it
  /// can be differentiated in turn. It is summed down to the input's shape if that was broadcast.
  using Rule = std::function<Tensor(const Step& step, const Tensor& gradient, int which)>;

  std::array<Tensor, kernels::max_operands> inputs;
  /// Numbered after `inputs`.
  std::vector<Tensor> further_inputs;
  Tensor result;
  Rule rule;

  int input_count() const {
    return kernels::max_operands + static_cast<int>(further_inputs.size());
  }
  const Tensor& input(int which) const {
    return which < kernels::max_operands ? inputs[which]
                                         : further_inputs[which - kernels::max_operands];
  }
};

inline Tensor pass_gradient(const Step& /*step*/, const Tensor& gradient, int /*which*/) {
  return gradient;
}

/// The operations that a thread has done on tensors that are being differentiated. Nested
/// differentiations share one tape, so an outer one sees an inner one's backward pass.
class Tape {
 public:
  /// Whether operations on `x` are being taped.
  static bool follows(const Tensor& x) { return x.tape_id_ != 0 && is_current(x); }

  /// Tapes `result` if it is floating and an input is followed, and returns it.
  template <class Rule, class... Inputs>
  static Tensor track(Tensor result, Rule&& rule, const Inputs&... inputs) {
    if ((follows(inputs) || ...) && is_floating(result.dtype())) {
      Tensor* saved = add(result, std::forward<Rule>(rule)).inputs.data();
      ((*saved++ = inputs), ...);
    }
    return result;
  }

  /// Tapes a floating `result`. The caller fills in the inputs.
  static Step& add(Tensor& result, Step::Rule rule);

  static Tensor untracked(Tensor x) {
    x.tape_id_ = 0;
    return x;
  }

  /// Whether one is a copy of the other.
  static bool is_same(const Tensor& a, const Tensor& b) {
    return a.tape_id_ == b.tape_id_ && a.view_.node.get() == b.view_.node.get() &&
           a.view_.shape == b.view_.shape && a.view_.strides == b.view_.strides &&
           a.view_.offset == b.view_.offset;
  }

  /// Starts a differentiation with respect to `inputs`, and returns the first one's step.
  static std::size_t begin(std::span<Tensor* const> inputs);
  /// The gradients of the `count` inputs from step `first`; empty where `value` does not use one.
  static std::vector<Tensor> gradients(const Tensor& value, std::size_t first, std::size_t count);
  static void end();

 private:
  static bool is_current(const Tensor& x);

  static std::size_t position_of(const Tensor& x);

  std::deque<Step> steps_;
  std::uint32_t serial_ = 0;
  int depth_ = 0;
  bool is_paused_ = false;
};

}  // namespace kiln
