#include "support/checks.hpp"
#include "support/resources.hpp"

namespace kiln::test {
namespace {

class Fusion : public testing::Test {
 protected:
  Samples samples;
  Shape shape{300, 520};
  Tensor a = upload(samples.uniform(shape));
  Tensor b = upload(samples.uniform(shape));
  Tensor c = upload(samples.uniform(shape));
  Tensor row = upload(samples.uniform({520}));
};

TEST_F(Fusion, WaitsForARead) {
  const Stats start = stats();
  const Tensor result = a * b + c;
  EXPECT_EQ(since(start).kernels_launched, 0U);
  EXPECT_EQ(kernels_to_evaluate(result), 1U);
  EXPECT_EQ(kernels_to_evaluate(result), 0U);
}

TEST_F(Fusion, AChainIsOneKernel) {
  EXPECT_EQ(kernels_to_evaluate(tanh(a * b + c) * sigmoid(a) + sqrt(abs(b))), 1U);
}

TEST_F(Fusion, ViewsAndConstantsAddNoKernel) {
  EXPECT_EQ(kernels_to_evaluate(matrix_transpose(flip(a, 0) * row + ones(shape)) - 1), 1U);
}

TEST_F(Fusion, SeveralOutputsShareAKernel) {
  const Tensor shared = exp(a);
  EXPECT_EQ(kernels_to_evaluate(shared + b, shared * c), 1U);
}

TEST_F(Fusion, AReductionTakesInItsNeighbours) {
  EXPECT_EQ(kernels_to_evaluate(sqrt(sum(square(a - b), -1))), 1U);
}

TEST_F(Fusion, SoftmaxOfRowsIsOneKernel) {
  const Tensor builtin = softmax(a);
  EXPECT_EQ(kernels_to_evaluate(builtin), 1U);

  const Tensor exponentials = exp(a - max(a, -1, true));
  const Tensor spelled_out = exponentials / sum(exponentials, -1, true);
  EXPECT_EQ(kernels_to_evaluate(spelled_out), 1U);
  const Array expected = host::softmax(download(a), {1});
  EXPECT_TRUE(matches(spelled_out, expected, expected * (2 * sum_roundoff)));
}

TEST_F(Fusion, AddNormIsOneKernel) {
  EXPECT_EQ(kernels_to_evaluate(layer_norm(a + b, row, row)), 1U);

  const Tensor total = a + b;
  const Tensor centred = total - mean(total, -1, true);
  const Tensor spelled_out = centred * rsqrt(mean(square(centred), -1, true) + 1e-5) * row + row;
  EXPECT_EQ(kernels_to_evaluate(spelled_out), 1U);
  const Array expected = (host::layer_norm(download(a) + download(b), {1}) + 1) * download(row);
  EXPECT_TRUE(matches(spelled_out, expected, 4 * sum_roundoff));
}

TEST_F(Fusion, ALinearLayerIsOneKernel) {
  const Tensor bias = upload(samples.uniform({300}));
  EXPECT_EQ(kernels_to_evaluate(relu(matmul(a, matrix_transpose(b)) + bias)), 1U);
}

TEST_F(Fusion, TemporariesAreNotStored) {
  constexpr std::size_t array_bytes = 16 * mebibyte;
  a = asarray(std::vector<float>(array_bytes / sizeof(float), 1));
  b = a + 1;
  c = a + 2;
  eval(b, c);
  const std::size_t before = trimmed_pool_bytes();
  eval(a * b + c);
  EXPECT_GE(pool_bytes(), before + array_bytes);
  EXPECT_LT(pool_bytes(), before + 2 * array_bytes);
}

TEST_F(Fusion, ASkippedIntermediateCanStillBeRead) {
  const Array values = host::iota({100});
  const Tensor intermediate = upload(values) * 2;
  EXPECT_TRUE(matches(intermediate + 1, values * 2 + 1));
  EXPECT_TRUE(matches(intermediate, values * 2));
}

/// Passes each intermediate result through `stage`. It invites a compiler to contract a product
/// and a sum, to reassociate, and to keep more precision than the dtype has.
Tensor tempting_expression(const Tensor& x, const Tensor& y, Tensor (*stage)(const Tensor&)) {
  const Tensor product = stage(x * y);
  const Tensor shifted = stage(stage(product + x) + y);
  return stage(tanh(stage(shifted - x))) / stage(y * 0.1);
}

TEST_F(Fusion, ChangesNoBit) {
  const auto fused = [](const Tensor& x) { return x; };
  const auto stored = [](const Tensor& x) {
    eval(x);
    return x;
  };
  for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
    const Tensor x = upload(samples.uniform({4099}), type);
    const Tensor y = upload(samples.uniform({4099}, 1, 2), type);
    const Tensor in_one_kernel = tempting_expression(x, y, fused);
    eval(in_one_kernel);
    EXPECT_TRUE(same_bits(in_one_kernel, tempting_expression(x, y, stored))) << type;
  }
}

TEST_F(Fusion, RoundsAnAnchorsResultBeforeItsEpilogue) {
  // Both results are 2049, which f16 rounds to 2048.
  const Tensor terms = upload({{1, 2}, {2048, 1}}, DType::f16);
  EXPECT_TRUE(holds(sum(terms) - 2048, {0}));
  EXPECT_TRUE(holds(matmul(terms, upload({{2, 1}, {1, 1}}, DType::f16)) - 2048, {0}));
}

TEST_F(Fusion, StaysWithinLaunchLimits) {
  Tensor result = zeros({16384}, DType::f16);
  Array expected = 0;
  for (int i = 0; i < 8; ++i) {
    const Array operand = samples.integers({16384});
    const Tensor x = upload(operand, DType::f16);
    result = maximum(result, x) + x * x;
    expected = host::maximum(expected, operand) + operand * operand;
  }
  EXPECT_EQ(kernels_to_evaluate(result), 1U);
  EXPECT_TRUE(matches(result, expected));
}

TEST_F(Fusion, TakesMoreInputsThanAKernelHasArguments) {
  constexpr int count = 600;
  Tensor total = zeros({3});
  for (int i = 1; i <= count; ++i) total += upload(host::broadcast_to(i, {3}));
  EXPECT_TRUE(matches(total, host::broadcast_to(count * (count + 1) / 2.0, {3})));
}

TEST_F(Fusion, VisitsASharedResultOnce) {
  // Expanded as a tree, this would have 2^60 leaves.
  Tensor x = asarray({1.0f, -1.0f});
  for (int i = 0; i < 60; ++i) x = x + x;
  EXPECT_TRUE(holds(x, {0x1p60, -0x1p60}));
}

}  // namespace
}  // namespace kiln::test
