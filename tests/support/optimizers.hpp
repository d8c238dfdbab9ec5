#pragma once

#include <cmath>

#include "support/array.hpp"

// PyTorch's update rules, each for one parameter.
namespace kiln::test::host {

struct Sgd {
  Array parameter;
  double momentum = 0;
  Array velocity = 0;

  void step(const Array& gradient, double rate) {
    velocity = momentum * velocity + gradient;
    parameter = parameter - rate * velocity;
  }
};

struct Adam {
  Array parameter;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  Array mean = 0;
  Array mean_square = 0;
  int steps = 0;

  void step(const Array& gradient, double rate) {
    ++steps;
    mean = beta1 * mean + (1 - beta1) * gradient;
    mean_square = beta2 * mean_square + (1 - beta2) * gradient * gradient;
    const Array scale = sqrt(mean_square / (1 - std::pow(beta2, steps))) + epsilon;
    parameter = parameter - rate / (1 - std::pow(beta1, steps)) * mean / scale;
  }
};

}  // namespace kiln::test::host
