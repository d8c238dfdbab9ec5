#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/function.hpp"
#include "lang/statements.hpp"

namespace kiln::kernels {

/// The maths of one reduction, on f32, f64 or an integer type.
class Reducer {
 public:
  /// The reduction of some elements: a value, and for some reductions a position or a weight. An
  /// element is a state too.
  using State = std::vector<lang::Value>;

  Reducer(Reduction reduction, DType type) : reduction_(reduction), type_(type) {}

  State identity() const;
  /// The state of one element, from the term's operands; the identity where `mask` is false.
  State element(State operands, const lang::Value& mask) const;
  State fold(std::span<const State> states) const;
  lang::Value result(const State& state) const;

  /// Folds each state over the `count` threads that are `step` apart, for all of them. Both are
  /// powers of two, and every thread of the block must call it.
  std::vector<State> fold_threads(std::vector<State> states, int step, int count) const;

  bool is_float_sum() const { return reduction_ == Reduction::sum && is_floating(type_); }

 private:
  bool is_sum_exp() const {
    return reduction_ == Reduction::sum_exp || reduction_ == Reduction::partial_sum_exp;
  }
  State combine(const State& a, const State& b) const;
  State fold_exponentials(std::span<const State> states) const;
  std::vector<State> fold_through_memory(std::vector<State> states, int step, int count) const;

  Reduction reduction_;
  DType type_;
};

/// A state that a loop adds to. The error of a sum does not grow with the number of additions.
class Accumulator {
 public:
  explicit Accumulator(const Reducer& reducer);
  void add(std::vector<Reducer::State> states) const;
  Reducer::State get() const;

 private:
  Reducer reducer_;
  std::vector<lang::Variable> state_;
  std::optional<lang::Variable> compensation_;
};

}  // namespace kiln::kernels
