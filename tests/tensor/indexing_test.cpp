#include "support/checks.hpp"

namespace kiln::test {
namespace {

using enum DType;

TEST(Take, ReplacesAnAxisByTheIndices) {
  const Array x = host::iota({5, 6, 7});
  Samples samples;
  for (const auto& [axis, shape] : {std::pair(0, Shape(9)), {1, {2, 3}}, {2, {40}}, {1, {}}}) {
    const Array indices = samples.integers(shape, -x.shape[axis], x.shape[axis] - 1);
    EXPECT_TRUE(
        matches(take(upload(x), upload(indices, i64), axis - 3), host::take(x, indices, axis)))
        << shape << " along " << axis;
  }
  EXPECT_TRUE(matches(take(upload(x), zeros({0}, i64), 1), {{5, 0, 7}, {}}));
}

TEST(Take, AcceptsNarrowIndices) {
  // The axis is longer than these types can count.
  const Tensor x = upload(host::iota({300}));
  EXPECT_TRUE(holds(take(x, upload({{3}, {0, 255, 128}}, u8)), {0, 255, 128}));
  EXPECT_TRUE(holds(take(x, upload({{3}, {127, -1, -128}}, i8)), {127, 299, 172}));
}

TEST(Take, ReadsViewsAndPendingResults) {
  const Array x = host::iota({70, 33});
  const Array indices = Samples().integers({50}, 0, 31);
  EXPECT_TRUE(
      matches(take(matrix_transpose(upload(x) * 2), flip(upload(indices, i32) + 1), 0) - 1,
              host::take(host::matrix_transpose(x * 2), host::flip(indices + 1, 0), 0) - 1));
}

TEST(TakeAlongAxis, BroadcastsOnTheOtherAxes) {
  const Array x = host::iota({4, 1, 7});
  Samples samples;
  for (const auto& [axis, shape] : {std::pair(2, Shape(4, 1, 1)), {2, {1, 3, 9}}, {0, {2, 1, 7}}}) {
    const Array indices = samples.integers(shape, -x.shape[axis], x.shape[axis] - 1);
    EXPECT_TRUE(matches(take_along_axis(upload(x), upload(indices, i64), axis),
                        host::take_along_axis(x, indices, axis)))
        << shape << " along " << axis;
  }
}

TEST(Concat, JoinsAlongAnyAxis) {
  const Array a = host::iota({3, 5});
  const Array b = host::iota({5, 3}) + 100;
  const Tensor view = matrix_transpose(upload(b));
  for (const int axis : {0, 1}) {
    EXPECT_TRUE(
        matches(concat({upload(a) * 2, view, upload(a)}, axis - 2),
                host::concat(host::concat(a * 2, host::matrix_transpose(b), axis), a, axis)));
  }
}

TEST(Concat, PromotesAndSkipsEmptyParts) {
  const Tensor empty = zeros({0});
  EXPECT_TRUE(holds(concat({empty, asarray({1, 2}), empty, asarray({0.5f})}), f32, {1, 2, 0.5}));
  EXPECT_TRUE(holds(concat({asarray({1, 2})}), i32, {1, 2}));
  EXPECT_TRUE(holds(concat({empty, empty}), {}));
}

TEST(Stack, AddsAnAxis) {
  const std::vector<Tensor> parts{asarray({1, 2, 3}), asarray({4, 5, 6})};
  EXPECT_TRUE(matches(stack(parts), {{2, 3}, {1, 2, 3, 4, 5, 6}}));
  EXPECT_TRUE(matches(stack(parts, -1), {{3, 2}, {1, 4, 2, 5, 3, 6}}));
}

TEST(Stack, TakesMorePartsThanAKernelHasArguments) {
  const Array expected = host::iota({600, 2});
  std::vector<Tensor> rows(600);
  for (int row = 0; row < 600; ++row) rows[row] = upload(host::iota({2}) + 2 * row);
  EXPECT_TRUE(matches(stack(rows), expected));
}

class IndexErrors : public testing::Test {
 protected:
  Tensor pick(std::int64_t index) const { return take(table, asarray<std::int64_t>({0, index})); }

  static testing::AssertionResult is_reported(const Tensor& result) {
    return throws<IndexError>([&] { download(result); });
  }

  Tensor table = asarray({10.0f, 20.0f, 30.0f});
};

TEST_F(IndexErrors, AreReportedOnEveryRead) {
  // 2^32 is in range once cut to 32 bits.
  for (const std::int64_t index : {3L, -4L, 1L << 32, INT64_MAX, INT64_MIN}) {
    const Tensor result = pick(index);
    EXPECT_NO_THROW(eval(result));
    EXPECT_TRUE(is_reported(result)) << index;
    EXPECT_TRUE(is_reported(result)) << index;
  }
}

TEST_F(IndexErrors, ComeFromEveryOperationThatIndexes) {
  EXPECT_TRUE(is_reported(take(table, asarray({UINT64_MAX}))));
  EXPECT_TRUE(is_reported(take_along_axis(table, asarray({3}))));
  EXPECT_TRUE(is_reported(cross_entropy(reshape(table, {1, 3}), asarray({3}))));
}

TEST_F(IndexErrors, StayWithinTheirAxis) {
  // The position that this index implies lies inside the tensor.
  EXPECT_TRUE(is_reported(take(upload(host::iota({4, 3})), asarray({3}), 1)));
}

TEST_F(IndexErrors, FollowDependentResults) {
  EXPECT_TRUE(is_reported(sum(pick(3) * 2)));
  Tensor result = pick(3);
  for (int i = 0; i < 10; ++i) {
    eval(result);
    result = result + 1;
  }
  synchronize();
  EXPECT_TRUE(is_reported(result));
  EXPECT_TRUE(is_reported(flip(result)));
}

TEST_F(IndexErrors, SpareOtherResultsOfTheSameEval) {
  const Tensor bad = pick(3);
  const Tensor good = pick(2);
  const Tensor unrelated = slice(table, 0, 0, 2) + 1;
  eval(bad, good, unrelated);
  EXPECT_TRUE(holds(good, {10, 30}));
  EXPECT_TRUE(is_reported(bad));
  EXPECT_TRUE(holds(unrelated, {11, 21}));
  EXPECT_TRUE(holds(table, {10, 20, 30}));
}

TEST_F(IndexErrors, SpareOtherRunsOfTheSamePlan) {
  constexpr int bad_run = 6;
  std::vector<Tensor> results(12);
  for (int run = 0; run < 12; ++run) {
    results[run] = pick(run == bad_run ? 3 : 1);
    eval(results[run]);
  }
  for (int run = 0; run < 12; ++run) {
    EXPECT_TRUE(run == bad_run ? is_reported(results[run]) : holds(results[run], {10, 20})) << run;
  }
}

TEST_F(IndexErrors, VanishWithTheirResult) {
  for (int run = 0; run < 4; ++run) {
    eval(pick(3));
    EXPECT_TRUE(holds(pick(-1), {10, 30}));
  }
}

}  // namespace
}  // namespace kiln::test
