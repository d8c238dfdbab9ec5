#include "support/checks.hpp"

// Nothing here is evaluated: an error comes from the call that caused it.
namespace kiln::test {
namespace {

class Errors : public testing::Test {
 protected:
  Tensor x = zeros({2, 3});
  Tensor y = zeros({4, 5});
  Tensor indices = zeros({7}, DType::i32);
};

TEST_F(Errors, OfCreationAndReading) {
  EXPECT_TRUE(throws([] { asarray(std::vector<float>(5), {2, 3}); }, {"asarray", "5", "[2, 3]"}));
  EXPECT_TRUE(throws([] { zeros({2, -3}); }, {"-3"}));
  EXPECT_TRUE(throws([] { zeros({1LL << 32, 1LL << 32}); }, {"4294967296"}));
  EXPECT_TRUE(throws([] { arange(0, 5, 0); }, {"arange"}));
  EXPECT_TRUE(throws([&] { x.item<float>(); }, {"item", "[2, 3]"}));
  EXPECT_FALSE(Tensor().has_value());
  EXPECT_TRUE(throws([] { return Tensor().dtype(); }));
  EXPECT_TRUE(throws([&] { return x + Tensor(); }));
}

TEST_F(Errors, OfElementwiseOperations) {
  EXPECT_TRUE(throws([&] { return x + y; }, {"add", "[2, 3]", "[4, 5]"}));
  EXPECT_TRUE(throws([&] { maximum(x, y); }, {"maximum", "[2, 3]", "[4, 5]"}));
  EXPECT_TRUE(throws([&] { where(x > 0, y, 0); }, {"where", "[2, 3]", "[4, 5]"}));
  EXPECT_TRUE(throws([&] { return x & x; }, {"bitwise_and", "f32"}));
  EXPECT_TRUE(throws([&] { return ~x; }, {"bitwise_invert", "f32"}));
  EXPECT_TRUE(throws([] { add(1, 2); }, {"add"}));
}

TEST_F(Errors, OfCompoundAssignmentLeaveTheTensorAlone) {
  EXPECT_TRUE(throws([&] { x += zeros({4, 2, 3}); }, {"[2, 3]", "[4, 2, 3]"}));
  EXPECT_EQ(x.shape(), Shape(2, 3));
  EXPECT_TRUE(throws([&] { indices *= 0.5; }, {"i32"}));
  EXPECT_EQ(indices.dtype(), DType::i32);
}

TEST_F(Errors, OfViews) {
  EXPECT_TRUE(throws([&] { reshape(x, {4, 2}); }, {"reshape", "[2, 3]", "[4, 2]"}));
  EXPECT_TRUE(throws([&] { reshape(x, {4, -1}); }, {"reshape", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { reshape(x, {-1, -1}); }, {"reshape"}));
  EXPECT_TRUE(throws([&] { reshape(x, {-2, -3}); }, {"reshape"}));
  EXPECT_TRUE(throws([] { reshape(zeros({0, 3}), {0, -1}); }, {"reshape"}));
  EXPECT_TRUE(throws([&] { permute_dims(x, {0, 0}); }, {"permute_dims"}));
  EXPECT_TRUE(throws([&] { permute_dims(x, 1); }, {"permute_dims"}));
  EXPECT_TRUE(throws([&] { matrix_transpose(indices); }, {"matrix_transpose", "[7]"}));
  EXPECT_TRUE(throws([&] { broadcast_to(x, {4, 3}); }, {"broadcast_to", "[2, 3]", "[4, 3]"}));
  EXPECT_TRUE(throws([&] { broadcast_to(x, {3}); }, {"broadcast_to", "[2, 3]", "[3]"}));
  EXPECT_TRUE(throws([&] { expand_dims(x, 4); }, {"expand_dims", "4"}));
  EXPECT_TRUE(throws([] { expand_dims(zeros(std::vector<int>(max_rank, 1)), 0); }, {"8"}));
  EXPECT_TRUE(throws([&] { squeeze(x, 0); }, {"squeeze", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { flip(x, 5); }, {"flip", "5"}));
  EXPECT_TRUE(throws([&] { slice(x, 5, 0, 1); }, {"slice", "5"}));
  EXPECT_TRUE(throws([&] { slice(x, 0, 0, 1, 0); }, {"slice", "0"}));
  EXPECT_TRUE(throws([&] { slice(x, 0, 1, 0, -1); }, {"slice", "-1"}));
}

TEST_F(Errors, OfReductions) {
  EXPECT_TRUE(throws([&] { sum(x, 5); }, {"sum", "5"}));
  EXPECT_TRUE(throws([&] { mean(x, -4); }, {"mean", "-4"}));
  EXPECT_TRUE(throws([&] { var(x, {1, -1}); }, {"var"}));
  const Tensor empty = zeros({2, 0});
  EXPECT_TRUE(throws([&] { max(empty, 1); }, {"max", "[2, 0]"}));
  EXPECT_TRUE(throws([&] { min(empty); }, {"min", "[2, 0]"}));
  EXPECT_TRUE(throws([&] { argmax(empty, 1); }, {"argmax", "[2, 0]"}));
  EXPECT_TRUE(throws([&] { argmin(empty); }, {"argmin", "[2, 0]"}));
}

TEST_F(Errors, OfIndexing) {
  EXPECT_TRUE(throws([&] { take(x, y, 0); }, {"take", "f32"}));
  EXPECT_TRUE(throws([&] { take(x, indices); }, {"take", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { take(x, indices, 5); }, {"take", "5"}));
  EXPECT_TRUE(throws([&] { take_along_axis(x, indices); }, {"take_along_axis", "[2, 3]", "[7]"}));
  EXPECT_TRUE(throws([&] { concat({x, y}); }, {"concat", "[2, 3]", "[4, 5]"}));
  EXPECT_TRUE(throws([&] { stack({x, y}); }, {"stack", "[2, 3]", "[4, 5]"}));
  EXPECT_TRUE(throws([] { concat({}); }, {"concat"}));
  EXPECT_TRUE(throws([] { stack({}); }, {"stack"}));
}

TEST_F(Errors, OfMatmul) {
  EXPECT_TRUE(throws([&] { matmul(x, y); }, {"matmul: inner sizes differ: [2, 3] and [4, 5]"}));
  EXPECT_TRUE(throws([&] { matmul(x, zeros({4})); }, {"matmul", "[2, 3]", "[4]"}));
  EXPECT_TRUE(throws([&] { matmul(zeros({}), x); }, {"matmul", "[]"}));
  EXPECT_TRUE(throws(
      [] {
        matmul(zeros({2, 1, 4}), zeros({3, 4, 1}));
      },
      {"matmul", "[2, 1, 4]", "[3, 4, 1]"}));
}

TEST_F(Errors, OfNormalization) {
  EXPECT_TRUE(throws([&] { softmax(x, 5); }, {"softmax", "5"}));
  EXPECT_TRUE(
      throws([&] { layer_norm(x, ones({4}), zeros({4})); }, {"layer_norm", "[2, 3]", "[4]"}));
  EXPECT_TRUE(throws([&] { cross_entropy(x, indices); }, {"cross_entropy", "[2, 3]", "[7]"}));
  EXPECT_TRUE(throws([&] { cross_entropy(x, zeros({2})); }, {"cross_entropy", "f32"}));
}

TEST_F(Errors, OfRandomNumbers) {
  const random::Key key = random::key(0);
  EXPECT_TRUE(throws([&] { random::uniform(key, {2}, DType::i32); }, {"uniform", "i32"}));
  EXPECT_TRUE(throws([&] { random::normal(key, {2}, DType::i32); }, {"normal", "i32"}));
  EXPECT_TRUE(throws([&] { random::randint(key, {2}, 5, 5); }, {"randint", "5"}));
  EXPECT_TRUE(throws([&] { random::categorical(key, x, 5); }, {"categorical", "5"}));
  EXPECT_TRUE(throws([&] { random::split(key, -1); }, {"split", "-1"}));
}

}  // namespace
}  // namespace kiln::test
