#include "support/checks.hpp"

namespace kiln::test {
namespace {

using Inputs = const std::vector<Tensor>&;
using Function = std::function<Tensor(Inputs)>;

// A central difference errs by step^2 * f''' / 6 from truncation, and by a few 2^-53 * f / step
// from rounding: at most about 1e-8 each for these functions.
constexpr double step = 1e-5;
constexpr double tolerance = 1e-7;

/// Where it can, a test sums several operations, each on an input of its own: they share kernels,
/// and a failure still names the input.
class Derivatives : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_F64(); }

  /// Checks the gradient of a randomly weighted sum of `function`, at inputs in `[low, high]`.
  void check(const std::vector<Shape>& shapes, const Function& function, double low = -1,
             double high = 1) {
    std::vector<Tensor> inputs(shapes.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      inputs[i] = upload(samples_.uniform(shapes[i], low, high), DType::f64);
    }
    const Array weights = samples_.uniform(function(inputs).shape());
    const std::vector<Tensor> gradients =
        grad([&](Inputs x) { return sum(function(x) * upload(weights, DType::f64)); })(inputs);
    eval(gradients);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_EQ(gradients[i].dtype(), DType::f64);
      EXPECT_TRUE(matches(gradients[i], differences(function, weights, inputs, i), tolerance))
          << "for input " << i;
    }
  }

  static std::vector<Shape> vectors(int count) {
    std::vector<Shape> shapes(count, Shape(5));
    return shapes;
  }

 private:
  static Array differences(const Function& function, const Array& weights,
                           std::vector<Tensor> inputs, std::size_t varied) {
    const Array centre = download(inputs[varied]);
    const auto value_at = [&](std::size_t element, double shift) {
      Array moved = centre;
      moved.values[element] += shift;
      inputs[varied] = upload(moved, DType::f64);
      return host::sum_of((download(function(inputs)) * weights).values);
    };
    Array slopes = centre;
    for (std::size_t i = 0; i < slopes.values.size(); ++i) {
      slopes.values[i] = (value_at(i, step) - value_at(i, -step)) / (2 * step);
    }
    return slopes;
  }

  Samples samples_;
};

TEST_F(Derivatives, OfSmoothFunctions) {
  check(
      vectors(9),
      [](Inputs x) {
        return exp(x[0]) + expm1(x[1]) + sin(x[2]) + cos(x[3]) + tanh(x[4]) + erf(x[5]) +
               sigmoid(x[6]) + gelu(x[7]) + square(x[8]);
      },
      -2, 2);
}

TEST_F(Derivatives, OfFunctionsOfPositiveNumbers) {
  check(
      vectors(9),
      [](Inputs x) {
        return log(x[0]) + log1p(x[1]) + sqrt(x[2]) + rsqrt(x[3]) + reciprocal(x[4]) +
               pow(x[5], x[6]) + pow(-x[7], 3) + pow(2, x[8]);
      },
      0.5, 2);
}

TEST_F(Derivatives, OfPiecewiseFunctions) {
  check(vectors(11), [](Inputs x) {
    return abs(x[0]) + relu(x[1]) + maximum(x[2], x[3]) + minimum(x[4], x[5]) +
           clip(2 * x[6], x[7] / 4 - 0.5, x[8] / 4 + 0.5) + where(x[9] > x[10], x[9], -x[10]);
  });
}

TEST_F(Derivatives, OfStepFunctionsAreZero) {
  check(
      vectors(6),
      [](Inputs x) {
        return floor(x[0]) + ceil(x[1]) + trunc(x[2]) + round(x[3]) + sign(x[4]) +
               astype(astype(x[5], DType::i32), DType::f64) + floor_divide(x[0], x[1]);
      },
      -3, 3);
}

TEST_F(Derivatives, OfArithmetic) {
  check(
      vectors(8),
      [](Inputs x) {
        Tensor total = x[0] - x[1] + x[2] * x[3] + x[4] / x[5] + (-4 * x[6]) % x[7];
        total *= x[0];
        return total;
      },
      0.5, 2);
}

TEST_F(Derivatives, SumOverBroadcastAxes) {
  check({{2, 1, 3}, {4, 1}, {}}, [](Inputs x) { return x[0] * x[1] + x[2]; });
}

TEST_F(Derivatives, OfViews) {
  check({{4, 2, 3}, {6, 4}, {2, 4, 3}, {3, 1}, {2, 3, 1, 4}}, [](Inputs x) {
    return permute_dims(x[0], {1, 2, 0}) + reshape(matrix_transpose(x[1]), {2, 3, 4}) +
           contiguous(matrix_transpose(flip(x[2], {0, 2}))) +
           broadcast_to(expand_dims(x[3], 0), {2, 3, 4}) + squeeze(x[4], 2);
  });
}

TEST_F(Derivatives, OfOverlappingSlices) {
  check({{2, 9}}, [](Inputs x) { return slice(x[0], 1, 1, 8, 3) * slice(x[0], -1, -6, -3); });
}

TEST_F(Derivatives, OfSumsAndMoments) {
  check({{2, 3, 4}, {3, 4}, {4, 3}, {3, 4}}, [](Inputs x) {
    return sum(x[0], {0, 2}) + mean(x[1], 1) + var(x[2], 0, true) + stddev(x[3], 1, false, 1);
  });
}

TEST_F(Derivatives, OfExtremesAndProducts) {
  check({{3, 4}, {4, 3}, {3, 4}},
        [](Inputs x) { return max(x[0], 1) + min(x[1], 0) + prod(x[2], 1); });
}

TEST_F(Derivatives, OfTakeAddUpRepeatedIndices) {
  const Tensor indices = asarray(std::vector{2, 0, -1, 2}, {2, 2});
  check({{2, 3, 2}}, [&](Inputs x) { return take(x[0], indices, 1); });
}

TEST_F(Derivatives, OfTakeAlongAxis) {
  const Tensor indices = asarray(std::vector{1, 1, 0, -1, 2, 3}, {2, 3});
  check({{2, 4}, {1, 4}},
        [&](Inputs x) { return take_along_axis(x[0], indices) + take_along_axis(x[1], indices); });
}

TEST_F(Derivatives, OfConcatAndStack) {
  check({{2, 1}, {2, 2}, {3}}, [](Inputs x) {
    return concat({x[0], x[1]}, 1) + stack({x[2], -x[2]});
  });
}

TEST_F(Derivatives, OfMatmul) {
  const auto product = [](Inputs x) { return matmul(x[0], x[1]); };
  check({{3, 4}, {4, 2}}, product);
  check({{2, 1, 3, 4}, {2, 4, 2}}, product);
  check({{3}, {3, 4}, {4}}, [](Inputs x) { return matmul(matmul(x[0], x[1]), x[2]); });
}

TEST_F(Derivatives, OfSoftmax) {
  check({{3, 4}, {3, 4}}, [](Inputs x) { return softmax(x[0], 0) + log_softmax(x[1]); });
}

TEST_F(Derivatives, OfLayerNorm) {
  check({{3, 6}, {6}, {6}}, [](Inputs x) { return layer_norm(x[0], x[1], x[2]); });
}

TEST_F(Derivatives, OfCrossEntropy) {
  const Tensor labels = asarray({3, 0, 3});
  check({{3, 4}}, [&](Inputs x) { return cross_entropy(x[0], labels); });
}

TEST_F(Derivatives, OfDerivatives) {
  const Tensor labels = asarray({1, 0, 1});
  const auto loss = [&](Inputs x) { return cross_entropy(tanh(matmul(x[0], x[1])), labels); };
  check({{3, 4}, {4, 2}}, [&](Inputs x) { return grad(loss)(x)[1]; });
}

}  // namespace
}  // namespace kiln::test
