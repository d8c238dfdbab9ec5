#pragma once

#include <cstddef>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "kiln/tensor/parameters.hpp"

namespace kiln {

/// The same values, with no derivative flowing through them.
Tensor stop_gradient(const Tensor& x);

namespace detail {

/// One call of a differentiated function, on the calling thread.
class Differentiation {
 public:
  /// Starts to follow `inputs`, which are marked in place.
  explicit Differentiation(std::vector<Tensor*> inputs);
  Differentiation(const Differentiation&) = delete;
  Differentiation& operator=(const Differentiation&) = delete;
  ~Differentiation();

  /// Replaces each input by the gradient of `value` with respect to it.
  void finish(const Tensor& value, bool must_use_an_input);

 private:
  std::vector<Tensor*> inputs_;
  std::size_t first_entry_;
};

}  // namespace detail

/// Turns `function(parameters, rest...)` into a function of the same arguments that returns the
/// pair of its result and the gradient, which has the type of `parameters`. The result is a tensor
/// of one element, or a `std::pair` or `std::tuple` of that and any extra values.
template <class Function>
auto value_and_grad(Function function) {
  return [function = std::move(function)]<Parameters P>(P parameters, auto&&... rest) {
    detail::Differentiation differentiation(ParameterVisitor::collect(parameters));
    auto result = function(std::as_const(parameters), std::forward<decltype(rest)>(rest)...);
    if constexpr (std::is_same_v<decltype(result), Tensor>) {
      differentiation.finish(result, Module<P>);
    } else {
      differentiation.finish(std::get<0>(result), Module<P>);
    }
    return std::pair(std::move(result), std::move(parameters));
  };
}

/// As `value_and_grad`, returning only the gradient.
template <class Function>
auto grad(Function function) {
  return [both = value_and_grad(std::move(function))](auto&&... arguments) {
    return both(std::forward<decltype(arguments)>(arguments)...).second;
  };
}

}  // namespace kiln
