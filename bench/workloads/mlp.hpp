#pragma once

#include <kiln/kiln.hpp>
#include <vector>

#include "common/reference.hpp"

namespace bench {

/// Three linear layers with ReLU between them.
struct Mlp {
  kiln::nn::Linear first, second, head;

  explicit Mlp(const reference::Mlp& mlp)
      : first(upload(mlp[0])), second(upload(mlp[1])), head(upload(mlp[2])) {}

  kiln::Tensor operator()(const kiln::Tensor& x) const {
    return head(relu(second(relu(first(x)))));
  }

  void parameters(kiln::ParameterVisitor& visit) {
    visit("first", first);
    visit("second", second);
    visit("head", head);
  }

 private:
  static kiln::nn::Linear upload(const reference::Layer& layer) {
    const auto to_f32 = [](const reference::Values& values) {
      return std::vector<float>(values.begin(), values.end());
    };
    kiln::nn::Linear linear(kiln::random::key(0), static_cast<std::int64_t>(layer.inputs()),
                            static_cast<std::int64_t>(layer.outputs()));
    linear.weight = kiln::asarray(to_f32(layer.weight), linear.weight.shape());
    linear.bias = kiln::asarray(to_f32(layer.bias));
    return linear;
  }
};

}  // namespace bench
