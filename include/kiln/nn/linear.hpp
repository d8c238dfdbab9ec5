#pragma once

#include <cstdint>

#include "kiln/tensor/parameters.hpp"
#include "kiln/tensor/random.hpp"

namespace kiln::nn {

/// `x * transpose(weight) + bias`, with PyTorch's layout and initial distribution.
struct Linear {
  Tensor weight;  ///< `[outputs, inputs]`
  Tensor bias;    ///< `[outputs]`; assign `Tensor()` for a layer without one.

  Linear(random::Key key, std::int64_t inputs, std::int64_t outputs,
         Device device = default_device());

  Tensor operator()(const Tensor& x) const;

  void parameters(ParameterVisitor& visit) {
    visit("weight", weight);
    visit("bias", bias);
  }
};

}  // namespace kiln::nn
