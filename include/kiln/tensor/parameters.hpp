#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/tensor/tensor.hpp"

namespace kiln {

class ParameterVisitor;

/// A copyable type that lists its tensors, and the modules inside it:
///
///     void parameters(ParameterVisitor& visit) { visit("weight", weight); visit("head", head); }
template <class T>
concept Module =
    std::copyable<T> && requires(T& module, ParameterVisitor& visit) { module.parameters(visit); };

namespace detail {
template <class T>
inline constexpr bool is_parameters = Module<T> || std::same_as<T, Tensor>;
template <class T>
inline constexpr bool is_parameters<std::vector<T>> = is_parameters<T>;
}  // namespace detail

/// A tensor, a module, or a `std::vector` of either.
template <class T>
concept Parameters = detail::is_parameters<T>;

/// Collects the tensors of a `Parameters` value, in the order listed.
class ParameterVisitor {
 public:
  template <Parameters P>
  void operator()(std::string_view name, P& parameters) {
    const std::size_t parent_length = path_.size();
    if (names_ != nullptr) path_.append(path_.empty() ? "" : ".").append(name);
    if constexpr (std::same_as<P, Tensor>) {
      if (parameters.has_value()) add(parameters);
    } else if constexpr (Module<P>) {
      parameters.parameters(*this);
    } else {
      for (std::size_t i = 0; i < parameters.size(); ++i) (*this)(std::to_string(i), parameters[i]);
    }
    path_.resize(parent_length);
  }

  /// The tensors that hold a value. `names`, if given, receives paths such as `head.weight`.
  template <Parameters P>
  static std::vector<Tensor*> collect(P& parameters, std::vector<std::string>* names = nullptr) {
    ParameterVisitor visit;
    visit.names_ = names;
    visit("", parameters);
    return std::move(visit.tensors_);
  }

 private:
  void add(Tensor& tensor) {
    tensors_.push_back(&tensor);
    if (names_ != nullptr) names_->push_back(path_);
  }

  std::vector<Tensor*> tensors_;
  std::vector<std::string>* names_ = nullptr;
  std::string path_;
};

namespace detail {
template <Parameters P>
void append_tensors(const P& parameters, std::vector<const Tensor*>& tensors) {
  if constexpr (std::same_as<P, Tensor>) {
    tensors.push_back(&parameters);
  } else {
    // Modules list their members once, for readers and writers alike; this only reads.
    for (Tensor* tensor : ParameterVisitor::collect(const_cast<P&>(parameters))) {
      tensors.push_back(tensor);
    }
  }
}
void eval(std::span<const Tensor* const> tensors);
}  // namespace detail

/// Queues the work that these tensors, modules or vectors of them wait for, and returns. If it
/// throws, nothing has changed.
template <Parameters... P>
void eval(const P&... values) {
  std::vector<const Tensor*> tensors;
  (detail::append_tensors(values, tensors), ...);
  detail::eval(tensors);
}

}  // namespace kiln
