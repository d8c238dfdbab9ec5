#include "support/checks.hpp"

namespace kiln::test {
namespace {

class Blas : public testing::Test {
 protected:
  Samples samples;
  Array a = samples.integers({33, 20});
  Array b = samples.integers({20, 33});
  Array c = samples.integers({33, 33});
};

TEST_F(Blas, GemmUpdatesInPlaceWithOneKernel) {
  const Tensor left = upload(a);
  const Tensor right = upload(b);
  Tensor target = upload(c);
  const std::uint64_t launched = stats().kernels_launched;
  set_memory_limit(memory_stats().in_use);
  EXPECT_NO_THROW(gemm(2, left, right, -0.5, target));
  set_memory_limit(no_memory_limit);
  EXPECT_EQ(stats().kernels_launched - launched, 1U);
  EXPECT_TRUE(matches(target, host::matmul(a, b) * 2 - c * 0.5));
}

TEST_F(Blas, GemmLeavesOtherHoldersTheOldValue) {
  Tensor target = upload(c);
  const Tensor copy = target;
  gemm(1, target, matrix_transpose(target), 1, target);
  EXPECT_TRUE(matches(copy, c));
  gemm(1, target, copy, 1, target);
  const Array once = host::matmul(c, host::matrix_transpose(c)) + c;
  EXPECT_TRUE(matches(target, host::matmul(once, c) + once));
}

TEST_F(Blas, AZeroFactorHidesNan) {
  const Tensor poison = upload(host::broadcast_to(nan, {33, 33}));
  const Tensor unit = upload(host::broadcast_to(1, {33, 33}));
  Tensor target = poison;
  gemm(1, unit, unit, 0, target);
  EXPECT_TRUE(matches(target, host::broadcast_to(33, {33, 33})));
  gemm(0, poison, poison, 2, target);
  EXPECT_TRUE(matches(target, host::broadcast_to(66, {33, 33})));
}

TEST_F(Blas, OfVectors) {
  const Tensor x = asarray({1.0F, 2.0F, 3.0F});
  Tensor y = asarray({10.0F, 20.0F});
  gemv(2, upload({{2, 3}, {1, 0, 1, 0, 1, 0}}), x, 1, y);
  EXPECT_TRUE(holds(y, {18, 24}));
  axpy(-3, asarray({1.0F, 2.0F}), y);
  scal(0.5, y);
  EXPECT_TRUE(holds(y, {7.5, 9}));
  EXPECT_TRUE(matches(dot(x, x), 14));
}

TEST_F(Blas, RefusesWhatDoesNotFitTheTarget) {
  Tensor target = upload(a);
  Tensor integers = asarray({1, 2});
  EXPECT_TRUE(
      throws([&] { gemm(1, upload(a), upload(b), 0, target); }, {"gemm", "[33, 33]", "[33, 20]"}));
  EXPECT_TRUE(throws([&] { gemv(1, upload(a), upload(b), 0, target); }, {"gemv", "[20, 33]"}));
  EXPECT_TRUE(throws([&] { axpy(1, upload(b), target); }, {"axpy", "[20, 33]"}));
  EXPECT_TRUE(throws([&] { scal(0.5, integers); }, {"scal", "i32"}));
  EXPECT_TRUE(throws([&] { dot(target, target); }, {"dot", "[33, 20]"}));
  EXPECT_TRUE(matches(target, a));
}

}  // namespace
}  // namespace kiln::test
