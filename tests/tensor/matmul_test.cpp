#include "support/checks.hpp"

namespace kiln::test {
namespace {

using enum DType;

/// The same matrix, with its columns contiguous in memory.
Tensor upload_transposed(const Array& x) {
  return matrix_transpose(upload(host::matrix_transpose(x)));
}

class Matmul : public testing::Test {
 protected:
  testing::AssertionResult multiplies(const Shape& left, const Shape& right, DType type = f32) {
    const Array a = samples.integers(left, -2, 3);
    const Array b = samples.integers(right, -2, 3);
    const Tensor product = matmul(upload(a, type), upload(b, type));
    EXPECT_EQ(product.dtype(), type);
    return matches(product, rounded(host::matmul(a, b), type))
           << "\nfor " << left << " times " << right << " in " << type;
  }

  void expect_every_layout_right(int m, int k, int n) {
    const Array a = samples.integers({m, k});
    const Array b = samples.integers({k, n});
    const Array product = host::matmul(a, b);
    EXPECT_TRUE(matches(matmul(upload(a), upload(b)), product));
    EXPECT_TRUE(matches(matmul(upload_transposed(a), upload(b)), product));
    EXPECT_TRUE(matches(matmul(upload(a), upload_transposed(b)), product));
    EXPECT_TRUE(matches(matmul(upload_transposed(a), upload_transposed(b)), product));
  }

  Samples samples;
};

TEST_F(Matmul, SmallInEveryLayout) { expect_every_layout_right(3, 5, 7); }
TEST_F(Matmul, MediumInEveryLayout) { expect_every_layout_right(131, 259, 67); }
TEST_F(Matmul, LargeInEveryLayout) { expect_every_layout_right(1100, 1000, 700); }

TEST_F(Matmul, CoversSizesAroundTileEdges) {
  for (const int size : {1, 2, 15, 16, 17, 63, 64, 65, 127, 128, 129}) {
    EXPECT_TRUE(multiplies({size, size}, {size, size}));
  }
}

TEST_F(Matmul, CoversLopsidedShapes) {
  EXPECT_TRUE(multiplies({5, 100'003}, {100'003, 3}));
  EXPECT_TRUE(multiplies({1, 769}, {769, 1031}));
  EXPECT_TRUE(multiplies({1031, 769}, {769, 1}));
  EXPECT_TRUE(multiplies({301, 1}, {1, 203}));
  EXPECT_TRUE(multiplies({128, 784}, {784, 256}));
  for (const int few : {5, 30}) {
    EXPECT_TRUE(multiplies({9, few, 28}, {9, 28, 1029}));
    EXPECT_TRUE(multiplies({9, 1029, 28}, {9, 28, few}));
  }
}

TEST_F(Matmul, BroadcastsBatches) {
  EXPECT_TRUE(multiplies({3, 17, 33}, {3, 33, 9}));
  EXPECT_TRUE(multiplies({3, 17, 33}, {33, 9}));
  EXPECT_TRUE(multiplies({17, 33}, {3, 33, 9}));
  EXPECT_TRUE(multiplies({2, 1, 5, 7}, {3, 7, 4}));
  // More matrices than the outer dimensions of a CUDA grid can count.
  EXPECT_TRUE(multiplies({70'000, 2, 3}, {70'000, 3, 2}));
}

TEST_F(Matmul, DropsTheAxisOfAVector) {
  const Tensor matrix = upload({{2, 3}, {1, 2, 3, 4, 5, 6}});
  const Tensor vector = asarray({1.0f, 0.0f, 2.0f});
  EXPECT_TRUE(matches(matmul(matrix, vector), {{2}, {7, 16}}));
  EXPECT_TRUE(matches(matmul(asarray({1.0f, 2.0f}), matrix), {{3}, {9, 12, 15}}));
  EXPECT_TRUE(matches(matmul(vector, vector), 5));
  EXPECT_TRUE(matches(matmul(vector, reshape(matrix, {2, 3, 1})), {{2, 1}, {7, 16}}));
}

TEST_F(Matmul, OfEmptyOperands) {
  EXPECT_TRUE(matches(matmul(zeros({0}), zeros({0})), 0));
  EXPECT_TRUE(multiplies({2, 0}, {0, 3}));
  EXPECT_TRUE(multiplies({0, 2}, {2, 3}));
  EXPECT_TRUE(multiplies({0, 2, 2}, {2, 3}));
}

TEST_F(Matmul, ReadsSlicedFlippedAndBroadcastOperands) {
  const Array values = samples.integers({70, 70});
  const Tensor x = upload(values);
  EXPECT_TRUE(matches(matmul(slice(x, 1, 1, 66), slice(x, 0, 3, 68)),
                      host::matmul(host::slice(values, 1, 1, 66), host::slice(values, 0, 3, 68))));
  EXPECT_TRUE(matches(matmul(flip(x, 1), slice(x, 1, 0, 70, 3)),
                      host::matmul(host::flip(values, 1), host::slice(values, 1, 0, 70, 3))));
  EXPECT_TRUE(matches(
      matmul(broadcast_to(slice(x, 1, 0, 1), {70, 70}), x + 1),
      host::matmul(host::broadcast_to(host::slice(values, 1, 0, 1), {70, 70}), values + 1)));
}

TEST_F(Matmul, AccumulatesHalfFloatsInF32) {
  // The sums reach about 2500, past where either type can still add 1.
  EXPECT_TRUE(multiplies({35, 10'001}, {10'001, 19}, f16));
  EXPECT_TRUE(multiplies({35, 10'001}, {10'001, 19}, bf16));
}

TEST_F(Matmul, OfIntegersIsExact) {
  const Array a = samples.integers({19, 35}, -7000, 7000);
  const Array b = samples.integers({35, 21}, -7000, 7000);
  const Tensor product = matmul(upload(a, i32), upload(b, i32));
  EXPECT_EQ(product.dtype(), i32);
  EXPECT_TRUE(matches(product, host::matmul(a, b)));
  EXPECT_EQ(matmul(upload(a, i32), upload(b)).dtype(), f32);
}

TEST_F(Matmul, KeepsThePrecisionOfF64) {
  SKIP_WITHOUT_F64();
  const Array a = samples.integers({67, 35}) + 0x1p40;
  const Array b = samples.integers({35, 70});
  EXPECT_TRUE(matches(matmul(upload(a, f64), upload(b, f64)), host::matmul(a, b)));
}

TEST_F(Matmul, KeepsThePrecisionOfF32) {
  // Operands cut to TF32 would exceed this bound several times over.
  const Array a = samples.uniform({131, 259});
  const Array b = samples.uniform({259, 67});
  EXPECT_TRUE(matches(matmul(upload(a), upload(b)), host::matmul(a, b),
                      host::matmul(host::abs(a), host::abs(b)) * sum_roundoff));
}

TEST_F(Matmul, KeepsNanAndInfinityInTheirRows) {
  Array a = samples.integers({17, 17});
  a.values[17] = nan;
  a.values.back() = inf;
  const Array b = samples.integers({17, 17});
  EXPECT_TRUE(matches(matmul(upload(a), upload(b)), host::matmul(a, b)));
}

TEST_F(Matmul, IgnoresWhatItsOutputHeld) {
  const Tensor x = upload(host::broadcast_to(1, {33, 33}));
  eval(upload(host::broadcast_to(nan, {33, 33})));
  EXPECT_TRUE(matches(matmul(x, x), host::broadcast_to(33, {33, 33})));
}

TEST_F(Matmul, AppliesAnEpilogueOnceToTheWholeSum) {
  // The long inner axis of the second case invites splitting it between blocks.
  for (const auto& [m, k, n] : {std::array{131, 70, 67}, {5, 20'001, 3}}) {
    const Array a = samples.integers({m, k});
    const Array b = samples.integers({k, n});
    const Array bias = samples.integers({n});
    const Array scale = samples.integers({m, 1});
    const Array residual = samples.integers({m, n});
    const Tensor linear = matmul(upload(a), upload(b)) + upload(bias);
    const Tensor output = relu(linear) * upload(scale) + upload_transposed(residual);
    eval(linear, output);
    const Array expected = host::matmul(a, b) + bias;
    EXPECT_TRUE(matches(linear, expected));
    EXPECT_TRUE(matches(output, host::maximum(expected, 0) * scale + residual));
  }
}

TEST_F(Matmul, FeedsViewsAndOtherProducts) {
  const Array values = samples.integers({17, 17});
  const Array square = host::matmul(values, values);
  const Tensor x = upload(values);
  const Tensor product = matmul(x, x);
  EXPECT_TRUE(matches(matmul(product - matrix_transpose(product), x),
                      host::matmul(square - host::matrix_transpose(square), values)));
}

}  // namespace
}  // namespace kiln::test
