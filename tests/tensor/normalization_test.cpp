#include "support/checks.hpp"

namespace kiln::test {
namespace {

/// Logits lie within this distance of zero.
constexpr double logit_bound = 8;

/// The relative error of a softmax, and so the absolute error of its logarithm. Subtracting the
/// maximum and exponentiating affect both the term and the total; then come the sum and a division.
constexpr double softmax_roundoff =
    2 * (2 * logit_bound + 8) * roundoff + sum_roundoff + 8 * roundoff;

/// The absolute error in normalising values within about two deviations of zero: that much of a
/// sum's error from the mean, and as much again from the variance.
constexpr double norm_roundoff = 4 * sum_roundoff;

class Normalization : public testing::Test {
 protected:
  Array logits(const Shape& shape) { return samples.uniform(shape, -logit_bound, logit_bound); }

  static testing::AssertionResult has_right_softmax(const Array& x, const host::AxisList& axes) {
    const Array expected = host::softmax(x, axes);
    return matches(softmax(upload(x), axes), expected, expected * softmax_roundoff);
  }

  static testing::AssertionResult has_right_log_softmax(const Array& x, int axis) {
    return matches(log_softmax(upload(x), axis), host::log_softmax(x, {axis}), softmax_roundoff);
  }

  Samples samples;
};

TEST_F(Normalization, SoftmaxOfRows) {
  for (const Shape& shape :
       {Shape(3, 1), Shape(5, 7), Shape(3000, 520), Shape(9, 4097), Shape(2, 200'003)}) {
    EXPECT_TRUE(has_right_softmax(logits(shape), {1}));
  }
}

TEST_F(Normalization, SoftmaxOfColumns) {
  for (const Shape& shape : {Shape(5, 7), Shape(3000, 520), Shape(200'003, 2)}) {
    EXPECT_TRUE(has_right_softmax(logits(shape), {0}));
  }
}

TEST_F(Normalization, SoftmaxOverOtherAxes) {
  const Array x = logits({4, 19, 6});
  EXPECT_TRUE(has_right_softmax(x, {1}));
  EXPECT_TRUE(has_right_softmax(x, {0, 2}));
  EXPECT_TRUE(matches(softmax(zeros({0, 3})), {{0, 3}, {}}));
  EXPECT_TRUE(matches(softmax(zeros({3, 0})), {{3, 0}, {}}));
}

TEST_F(Normalization, SoftmaxIgnoresMaskedEntries) {
  for (const Shape& shape : {Shape(5, 7), Shape(3000, 520)}) {
    // Most lanes begin with many masked entries, which a running maximum must get past. The first
    // row and column are wholly masked, and give NaN.
    const Array x = logits(shape) + host::tabulate(shape, [&](const host::Index& at) {
                      return at[0] * at[1] == 0 || at[0] + at[1] < shape[0] / 2 ? -inf : 0;
                    });
    for (const int axis : {0, 1}) {
      EXPECT_TRUE(has_right_softmax(x, {axis})) << "axis " << axis;
      EXPECT_TRUE(has_right_log_softmax(x, axis)) << "axis " << axis;
    }
  }
}

TEST_F(Normalization, SoftmaxDoesNotOverflow) {
  const Array x{{4, 2}, {1000, 1000, -1000, -1000, 0, nan, 0, inf}};
  EXPECT_TRUE(holds(softmax(upload(x)), {0.5, 0.5, 0.5, 0.5, nan, nan, nan, nan}));
  EXPECT_TRUE(has_right_log_softmax({{2, 2}, {1000, 0, 1000, 1000}}, 1));
}

TEST_F(Normalization, SoftmaxOfHalfFloatsIsRoundedOnce) {
  const Array x = rounded(logits({3, 1001}), DType::bf16);
  const Array expected = host::softmax(x, {1});
  const Tensor result = softmax(upload(x, DType::bf16));
  EXPECT_EQ(result.dtype(), DType::bf16);
  EXPECT_TRUE(matches(result, expected, expected * (0x1p-8 + softmax_roundoff)));
}

TEST_F(Normalization, LayerNormOfRows) {
  for (const Shape& shape : {Shape(5, 7), Shape(300, 769), Shape(2, 100'003)}) {
    const Array x = samples.uniform(shape);
    EXPECT_TRUE(matches(layer_norm(upload(x)), host::layer_norm(x, {1}), norm_roundoff));
  }
  EXPECT_TRUE(matches(layer_norm(upload({{2}, {1, 7}}), 16), {{2}, {-0.6, 0.6}}, norm_roundoff));
}

TEST_F(Normalization, LayerNormSpansTheAxesOfItsWeight) {
  const Array x = samples.uniform({3, 5, 13});
  for (const auto& [shape, axes] : {std::pair(Shape(13), host::AxisList{2}), {{5, 13}, {1, 2}}}) {
    const Array weight = samples.uniform(shape);
    const Array bias = samples.uniform(shape);
    EXPECT_TRUE(matches(layer_norm(upload(x), upload(weight), upload(bias), 0.01),
                        host::layer_norm(x, axes, 0.01) * weight + bias, norm_roundoff));
  }
}

TEST_F(Normalization, LayerNormSurvivesALargeMean) {
  // E[x^2] - E[x]^2 would lose the square of the offset: all of the variance.
  constexpr double offset = 4096;
  const Array x = samples.uniform({300, 769}, offset - 1, offset + 1);
  EXPECT_TRUE(matches(layer_norm(upload(x)), host::layer_norm(x, {1}), offset * norm_roundoff));
}

TEST_F(Normalization, CrossEntropy) {
  for (const Shape& shape : {Shape(128, 10), Shape(3, 5, 1001)}) {
    const int class_axis = shape.rank() - 1;
    Shape one_per_row = shape;
    one_per_row[class_axis] = 1;
    const Array x = logits(shape);
    const Array labels = samples.integers(one_per_row, 0, shape[class_axis] - 1);
    const Array picked =
        host::take_along_axis(host::log_softmax(x, {class_axis}), labels, class_axis);
    const double loss = -host::mean_of(picked.values);
    EXPECT_TRUE(matches(cross_entropy(upload(x), squeeze(upload(labels, DType::u16), -1)), loss,
                        softmax_roundoff + loss * sum_roundoff));
  }
}

TEST_F(Normalization, CrossEntropyTakesExtremeLogits) {
  const Tensor x = upload({{2, 3}, {1000, 0, -inf, 1000, 0, -inf}});
  EXPECT_TRUE(matches(cross_entropy(x, asarray({0, 1})), 500, 500 * 8 * roundoff));
}

}  // namespace
}  // namespace kiln::test
