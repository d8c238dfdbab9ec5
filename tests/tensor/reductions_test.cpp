#include "support/checks.hpp"

namespace kiln::test {
namespace {

using enum DType;

struct Layout {
  const char* name;
  Shape shape;
  host::AxisList axes;
};

std::ostream& operator<<(std::ostream& out, const Layout& layout) { return out << layout.shape; }

class ReductionLayouts : public testing::TestWithParam<Layout> {};

TEST_P(ReductionLayouts, SumAndArgmax) {
  const auto& [name, shape, axes] = GetParam();
  // The maximum of a long lane occurs many times, and only its first position is right.
  const Array values = Samples().integers(shape, -50, 50);
  const Tensor x = upload(values);
  EXPECT_TRUE(matches(sum(x, axes), host::reduce(values, host::sum_of, axes)));
  EXPECT_TRUE(matches(argmax(x, axes, true), host::reduce(values, host::argmax_of, axes, true)));
}

INSTANTIATE_TEST_SUITE_P(
    , ReductionLayouts,
    testing::Values(Layout{"Scalar", {}, {}}, Layout{"AllOfFew", {3, 5}, {0, 1}},
                    Layout{"AllOfMany", {1'000'003}, {0}}, Layout{"ShortRows", {5003, 3}, {1}},
                    Layout{"LongRows", {3, 300'007}, {1}}, Layout{"ShortColumns", {3, 5003}, {0}},
                    Layout{"LongColumns", {300'007, 3}, {0}},
                    Layout{"WideColumns", {2051, 521}, {0}},
                    Layout{"MiddleAxis", {7, 129, 33}, {1}},
                    Layout{"OuterAxes", {37, 5, 67}, {0, 2}},
                    Layout{"AlternateAxes", {2, 3, 2, 3, 2, 3, 2, 3}, {0, 2, 4, 6}}),
    [](const auto& test) { return test.param.name; });

TEST(Reductions, CoverLengthsAroundPowersOfTwo) {
  Samples samples;
  for (const int power : {2, 16, 32, 256, 1024, 8192}) {
    for (const int length : {power - 1, power, power + 1}) {
      // No term is zero, so one that is missed or counted twice always shows.
      const Array rows = samples.integers({5, length}, 1, 9);
      const Array expected = host::reduce(rows, host::sum_of, {1});
      EXPECT_TRUE(matches(sum(upload(rows), -1), expected)) << "rows of " << length;
      EXPECT_TRUE(matches(sum(upload(host::matrix_transpose(rows)), 0), expected))
          << "columns of " << length;
    }
  }
}

TEST(Reductions, FindExtremesThatAreNotZero) {
  const Array values = Samples().integers({9, 77}, 1, 50);
  const Tensor x = upload(values);
  EXPECT_TRUE(matches(min(x, 1), host::reduce(values, host::min_of, {1})));
  EXPECT_TRUE(matches(max(-x, 0), host::reduce(0 - values, host::max_of, {0})));
  EXPECT_TRUE(matches(argmin(x, 1), host::reduce(values, host::argmin_of, {1})));
  const Tensor lowest = upload({{4}, {-inf, -inf, -inf, -inf}});
  EXPECT_TRUE(holds(max(lowest), {-inf}));
  EXPECT_TRUE(holds(argmax(lowest), i64, {0}));
}

TEST(Reductions, ReadViews) {
  const Array values = Samples().integers({40, 70});
  const Tensor x = upload(values);
  const Array view = host::flip(host::slice(values, 1, 1, 70, 3), 0);
  EXPECT_TRUE(
      matches(sum(flip(slice(x, 1, 1, 70, 3), 0), 1), host::reduce(view, host::sum_of, {1})));
  EXPECT_TRUE(matches(argmax(matrix_transpose(x)),
                      host::reduce(host::matrix_transpose(values), host::argmax_of, {0, 1})));
  EXPECT_TRUE(matches(sum(broadcast_to(x, {3, 40, 70}), 0), values * 3));
  EXPECT_TRUE(matches(sum(x, Axes()), values));
}

TEST(Reductions, Multiply) {
  const Array values = Samples().integers({6, 9}, 1, 4);
  EXPECT_TRUE(matches(prod(upload(values), 1), host::reduce(values, host::product_of, {1})));
  EXPECT_TRUE(holds(prod(upload({{3}, {100, -100, 100}}, i8)), i64, {-1e6}));
}

TEST(Reductions, TestTruth) {
  const Tensor x = upload({{3, 3}, {0, 0, 0, 0, nan, 0, 0.5, -1, 2}});
  EXPECT_TRUE(holds(any(x, 1), boolean, {0, 1, 1}));
  EXPECT_TRUE(holds(all(x, 1), boolean, {0, 0, 1}));
}

TEST(Reductions, OfIntegersAreExact) {
  EXPECT_TRUE(holds(sum(asarray({INT32_MAX, INT32_MAX, 2})), i64, {0x1p32}));
  EXPECT_TRUE(holds(sum(upload(host::broadcast_to(255, {300}), u8)), u64, {255 * 300}));
  EXPECT_TRUE(holds(sum(asarray({true, false, true})), i64, {2}));
  EXPECT_TRUE(holds(mean(asarray({1, 2, 3, 4})), f32, {2.5}));
  EXPECT_EQ(max(asarray({INT64_MIN, INT64_MIN + 1})).item<std::int64_t>(), INT64_MIN + 1);
  EXPECT_EQ(min(asarray({UINT64_MAX, UINT64_MAX - 1})).item<std::uint64_t>(), UINT64_MAX - 1);
}

TEST(Reductions, OfNothingGiveTheIdentity) {
  const Tensor empty = upload({{2, 0}, {}});
  EXPECT_TRUE(holds(sum(empty, 1), {0, 0}));
  EXPECT_TRUE(holds(prod(empty, 1), {1, 1}));
  EXPECT_TRUE(holds(any(empty, 1), {0, 0}));
  EXPECT_TRUE(holds(all(empty, 1), {1, 1}));
  EXPECT_TRUE(holds(mean(empty, 1), {nan, nan}));
  EXPECT_TRUE(matches(max(empty, 0), {{0}, {}}));
}

TEST(Reductions, PropagateNan) {
  Array many = Samples().uniform({5000});
  many.values[3333] = many.values[4999] = nan;
  for (const auto& [values, first] : {std::pair(Array({4}, {2, nan, 0, 7}), 1.0), {many, 3333.0}}) {
    const Tensor x = upload(values);
    EXPECT_TRUE(holds(max(x), {nan}));
    EXPECT_TRUE(holds(min(x), {nan}));
    EXPECT_TRUE(holds(argmax(x), {first}));
    EXPECT_TRUE(holds(argmin(x), {first}));
  }
}

TEST(Reductions, PropagateInfinity) {
  // Compensated summation would turn the first row into NaN.
  Array rows = host::broadcast_to(1, {2, 8193});
  rows.values[5] = rows.values[8193] = inf;
  rows.values.back() = -inf;
  EXPECT_TRUE(holds(sum(upload(rows), 1), {inf, nan}));
}

TEST(Reductions, AccumulateHalfFloatsInF32) {
  for (const DType type : {f16, bf16}) {
    EXPECT_TRUE(holds(sum(upload(host::broadcast_to(1, {8192}), type)), type, {8192}));
  }
  // The sum is beyond the range of f16.
  EXPECT_TRUE(holds(mean(upload(host::broadcast_to(64, {8192}), f16)), f16, {64}));
}

TEST(Reductions, KeepThePrecisionOfF64) {
  SKIP_WITHOUT_F64();
  const Array values = Samples().integers({3, 1001}) + 0x1p40;
  EXPECT_TRUE(matches(sum(upload(values, f64), 1), host::reduce(values, host::sum_of, {1})));
}

TEST(Reductions, ComputeMoments) {
  const Array values = Samples().uniform({6, 11}, 0, 2);
  const Tensor x = upload(values);
  const Array means = host::reduce(values, host::mean_of, {0}, true);
  const Array variances = host::reduce(values, host::variance_of, {1});
  const Array deviations = host::sqrt(variances * 11 / 10);
  EXPECT_TRUE(matches(mean(x, 0, true), means, means * sum_roundoff));
  EXPECT_TRUE(matches(var(x, 1), variances, variances * sum_roundoff));
  EXPECT_TRUE(matches(stddev(x, 1, false, 1), deviations, deviations * sum_roundoff));
}

TEST(Reductions, StayAccurateAtAnyLength) {
  // Equal terms round the same way every time, which is the worst case for a running total.
  constexpr int length = (1 << 23) + 1;
  const double total = double{0.1f} * length;
  const std::vector<float> tenths(std::size_t{2} * length, 0.1f);
  const Tensor x = asarray(tenths);
  EXPECT_TRUE(matches(sum(x), 2 * total, 2 * total * sum_roundoff));
  EXPECT_TRUE(
      matches(sum(reshape(x, {2, length}), 1), {{2}, {total, total}}, total * sum_roundoff));
  EXPECT_TRUE(
      matches(sum(reshape(x, {length, 2}), 0), {{2}, {total, total}}, total * sum_roundoff));
}

TEST(Reductions, VarianceSurvivesALargeMean) {
  // A stable method loses digits in proportion to the mean; E[x^2] - E[x]^2, to its square.
  constexpr double offset = 1000;
  const Array values = Samples().uniform({300'007, 3}, offset - 1, offset + 1);
  EXPECT_TRUE(matches(var(upload(values), 0), host::reduce(values, host::variance_of, {0}),
                      4 * offset * roundoff));
}

}  // namespace
}  // namespace kiln::test
