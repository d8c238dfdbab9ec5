#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "kiln/lang/kernel.hpp"
#include "kiln/runtime/buffer.hpp"
#include "kiln/tensor/tensor.hpp"

// Users' own operations on tensors.
namespace kiln {

/// Stands for a kernel's writable parameter in `call_kernel`.
struct Output {
  Shape shape;
  bool is_zeroed;
};

/// A new row-major tensor, which starts as zeros.
inline Output new_output(const Shape& shape) { return {shape, true}; }
/// For a kernel that writes every element, and reads none first.
inline Output new_output(const Shape& shape, Uninitialized /*tag*/) { return {shape, false}; }

namespace detail {

struct TensorArgument {
  lang::Argument argument;
  const Tensor* input = nullptr;
  const Output* output = nullptr;
};

std::vector<Tensor> call_kernel(lang::Definition& kernel, const Dim3& grid, const Dim3& block,
                                std::span<const TensorArgument> arguments);

template <class P>
struct TensorParameter {
  using Host = typename lang::Parameter<P>::Host;
  static TensorArgument describe(const Host& given) {
    return {lang::Parameter<P>::describe(given)};
  }
};

template <template <class> class Array, class T>
  requires std::is_same_v<Array<T>, View<T>> || std::is_same_v<Array<T>, TensorView<T>>
struct TensorParameter<Array<T>> {
  static_assert(Element<std::remove_const_t<T>>, "a tensor holds numbers, not structs");
  using Host = std::conditional_t<std::is_const_v<T>, Tensor, Output>;
  static TensorArgument describe(const Host& given) {
    const auto kind = std::is_same_v<Array<T>, View<T>> ? lang::Argument::Kind::view
                                                        : lang::Argument::Kind::strided;
    TensorArgument result{
        {kind, lang::form_of<std::remove_const_t<T>>, nullptr, !std::is_const_v<T>, {}}};
    if constexpr (std::is_const_v<T>) {
      result.input = &given;
    } else {
      result.output = &given;
    }
    return result;
  }
};

}  // namespace detail

/// A kernel as a lazy tensor operation, which is planned and replayed with the work around it. A
/// read-only `View` or `TensorView` takes a tensor of its type, and a writable one a `new_output`.
/// Gives the one output, or an array of several. What the kernel reports is thrown on reading a
/// result that depends on it.
template <class... Parameters>
auto call_kernel(
    const Kernel<std::function<void(Parameters...)>>& kernel, const Dim3& grid, const Dim3& block,
    const typename detail::TensorParameter<std::remove_cvref_t<Parameters>>::Host&... arguments) {
  constexpr std::size_t count =
      (std::size_t{std::is_same_v<decltype(arguments), const Output&>} + ... + 0);
  static_assert(count > 0, "a tensor operation needs a writable parameter for its result");
  const std::array described{
      detail::TensorParameter<std::remove_cvref_t<Parameters>>::describe(arguments)...};
  std::vector<Tensor> outputs = detail::call_kernel(kernel.definition(), grid, block, described);
  if constexpr (count == 1) {
    return std::move(outputs[0]);
  } else {
    std::array<Tensor, count> results;
    std::move(outputs.begin(), outputs.end(), results.begin());
    return results;
  }
}

/// The gradient of each input, from that of the result. One that holds no value counts as zero.
using GradientRule = std::function<std::vector<Tensor>(const Tensor& gradient)>;

/// `result`, differentiated with respect to `inputs` by `rule`, and not by how it was computed. The
/// rule runs later, so it must capture by value. Differentiating through `call_kernel` needs one.
Tensor with_gradient(const Tensor& result, const std::vector<Tensor>& inputs, GradientRule rule);

}  // namespace kiln
