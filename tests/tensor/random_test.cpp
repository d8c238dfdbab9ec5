#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "support/checks.hpp"

namespace kiln::test {
namespace {

constexpr int draws = 200'001;

/// A mean of `count` independent values strays further than this once in two million seeds.
double five_sigma(double variance, double count = draws) { return 5 * std::sqrt(variance / count); }

void expect_frequency(const Array& x, const std::function<bool(double)>& event,
                      double probability) {
  const auto count = static_cast<double>(x.values.size());
  const auto hits = static_cast<double>(std::ranges::count_if(x.values, event));
  EXPECT_NEAR(hits / count, probability, five_sigma(probability * (1 - probability), count));
}

/// For values of mean 0 and variance 1, whose product then has the same.
void expect_uncorrelated(const Array& a, const Array& b) {
  EXPECT_NEAR(host::mean_of((a * b).values), 0,
              five_sigma(1, static_cast<double>(a.values.size())));
}

TEST(Keys, AreRepeatableAndDistinct) {
  const random::Key root = random::key(1);
  EXPECT_EQ(root, random::key(1));
  EXPECT_EQ(random::split(root), random::split(root, 2));
  EXPECT_EQ(random::fold_in(root, 7), random::fold_in(root, 7));

  std::set<std::uint64_t> from_split{root.bits, random::key(2).bits,
                                     random::key(1 + (1UL << 32)).bits};
  for (const random::Key child : random::split(root, 100)) {
    from_split.insert({child.bits, random::split(child)[0].bits});
  }
  EXPECT_EQ(from_split.size(), 203U);

  std::set<std::uint64_t> from_fold_in{root.bits};
  for (std::uint64_t step = 1; step <= 100; ++step) {
    from_fold_in.insert({random::fold_in(root, step).bits, random::fold_in(root, step << 32).bits});
  }
  EXPECT_EQ(from_fold_in.size(), 201U);
}

TEST(Random, UniformFillsTheUnitInterval) {
  const Array x = download(random::uniform(random::key(1), {draws}));
  EXPECT_GE(host::min_of(x.values), 0);
  EXPECT_LT(host::max_of(x.values), 1);
  EXPECT_NEAR(host::mean_of(x.values), 0.5, five_sigma(1.0 / 12));
  EXPECT_NEAR(host::variance_of(x.values), 1.0 / 12, five_sigma(1.0 / 180));
  for (int bin = 0; bin < 10; ++bin) {
    expect_frequency(
        x, [&](double value) { return std::floor(value * 10) == bin; }, 0.1);
  }
}

TEST(Random, UniformHalfFloatsNeverRoundUpToOne) {
  for (const DType type : {DType::f16, DType::bf16}) {
    const Tensor x = random::uniform(random::key(2), {draws}, type);
    const Array values = download(x);
    EXPECT_EQ(x.dtype(), type);
    EXPECT_LT(host::max_of(values.values), 1);
    // Rounding down to the 8 bits of bf16 lowers the mean.
    EXPECT_NEAR(host::mean_of(values.values), 0.5, five_sigma(1.0 / 12) + 0x1p-8);
  }
}

void expect_standard_normal(DType type) {
  const Tensor drawn = random::normal(random::key(3), {draws}, type);
  EXPECT_EQ(drawn.dtype(), type);
  const Array x = download(drawn);
  EXPECT_NEAR(host::mean_of(x.values), 0, five_sigma(1));
  EXPECT_NEAR(host::variance_of(x.values), 1, five_sigma(2));
  for (const double bound : {-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0}) {
    expect_frequency(
        x, [&](double value) { return value < bound; },
        std::erfc(-bound / std::numbers::sqrt2) / 2);
  }
  expect_uncorrelated(host::slice(x, 0, 0, draws - 1), host::slice(x, 0, 1, draws));
}

TEST(Random, NormalInF32) { expect_standard_normal(DType::f32); }

TEST(Random, NormalInF64) {
  SKIP_WITHOUT_F64();
  expect_standard_normal(DType::f64);
}

TEST(Random, NeighbouringKeysAreIndependent) {
  const auto draw = [](random::Key key) { return download(random::normal(key, {draws})); };
  const std::vector<random::Key> keys = random::split(random::key(4));
  expect_uncorrelated(draw(keys[0]), draw(keys[1]));
  expect_uncorrelated(draw(random::key(4)), draw(random::key(5)));
}

TEST(Random, RandintIsEvenOverItsRange) {
  const Tensor drawn = random::randint(random::key(6), {draws}, -3, 4);
  EXPECT_EQ(drawn.dtype(), DType::i64);
  const Array x = download(drawn);
  EXPECT_EQ(host::min_of(x.values), -3);
  EXPECT_EQ(host::max_of(x.values), 3);
  for (int outcome = -3; outcome < 4; ++outcome) {
    expect_frequency(
        x, [&](double value) { return value == outcome; }, 1.0 / 7);
  }
  const Array wide = download(random::randint(random::key(7), {draws}, INT64_MIN, INT64_MAX));
  expect_frequency(
      wide, [](double value) { return value > 0x1p62; }, 0.25);
}

TEST(Random, CategoricalFollowsTheSoftmax) {
  const Array logits{{4}, {100, 102, -inf, 101}};
  const Array probabilities = host::softmax(logits, {0});
  const Tensor rows = broadcast_to(upload(logits), {draws, 4});
  for (const Tensor& drawn : {random::categorical(random::key(8), rows),
                              random::categorical(random::key(9), matrix_transpose(rows), 0)}) {
    EXPECT_EQ(drawn.dtype(), DType::i64);
    ASSERT_EQ(drawn.shape(), Shape(draws));
    const Array x = download(drawn);
    for (int outcome = 0; outcome < 4; ++outcome) {
      expect_frequency(
          x, [&](double value) { return value == outcome; }, probabilities.values[outcome]);
    }
  }
}

TEST(Random, ViewsSeeTheSameNumbers) {
  const auto draw = [] { return random::normal(random::key(10), {37, 21}); };
  const Array whole = download(draw());
  EXPECT_TRUE(matches(draw(), whole));
  EXPECT_TRUE(matches(-slice(matrix_transpose(draw()), 1, 1, 30, 3),
                      0 - host::slice(host::matrix_transpose(whole), 1, 1, 30, 3)));
}

TEST(Random, GivesTheSameBitsAsTheCpu) {
  const bool has_cpu =
      std::ranges::any_of(devices(), [](const DeviceInfo& d) { return d.id.starts_with("cpu"); });
  if (runs_on("cpu") || !has_cpu) GTEST_SKIP() << "needs the CPU and another device";
  const Device cpu("cpu");
  const random::Key key = random::key(11);
  EXPECT_TRUE(
      same_bits(random::uniform(key, {draws}), random::uniform(key, {draws}, DType::f32, cpu)));
  EXPECT_TRUE(
      same_bits(random::normal(key, {draws}), random::normal(key, {draws}, DType::f32, cpu)));
  EXPECT_TRUE(same_bits(random::randint(key, {draws}, 0, 1000),
                        random::randint(key, {draws}, 0, 1000, cpu)));
}

}  // namespace
}  // namespace kiln::test
