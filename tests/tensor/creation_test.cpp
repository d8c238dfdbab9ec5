#include <bit>
#include <cmath>
#include <limits>
#include <locale>
#include <sstream>

#include "support/checks.hpp"

namespace kiln::test {
namespace {

using enum DType;

std::string printed(const Tensor& x) {
  std::ostringstream out;
  out << x;
  return out.str();
}

TEST(Creation, CopiesHostValuesAtOnce) {
  std::vector<float> values{1, 2, 3, 4, 5, 6};
  const Tensor x = asarray(values, {2, 3});
  values.assign(6, 0);
  EXPECT_EQ(x.ndim(), 2);
  EXPECT_EQ(x.size(), 6);
  EXPECT_EQ(x.device(), default_device());
  EXPECT_TRUE(matches(x, {{2, 3}, {1, 2, 3, 4, 5, 6}}));
  EXPECT_TRUE(matches(x.to(default_device()), {{2, 3}, {1, 2, 3, 4, 5, 6}}));
}

TEST(Creation, KeepsEveryDType) {
  for (const DType type : {i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32}) {
    EXPECT_TRUE(holds(upload({{3}, {0, 1, 100}}, type), type, {0, 1, 100}));
  }
  EXPECT_TRUE(holds(asarray(std::vector<bool>{true, false, true}), boolean, {1, 0, 1}));
  EXPECT_TRUE(holds(asarray({4, 5}), i32, {4, 5}));
}

TEST(Creation, Fills) {
  EXPECT_TRUE(matches(zeros({2, 1}), {{2, 1}, {0, 0}}));
  EXPECT_TRUE(holds(ones({2}), f32, {1, 1}));
  EXPECT_TRUE(holds(full({2}, 7), f32, {7, 7}));
  const Tensor model = asarray({4, 5});
  EXPECT_TRUE(holds(zeros_like(model), i32, {0, 0}));
  EXPECT_TRUE(holds(ones_like(model), i32, {1, 1}));
  EXPECT_TRUE(holds(full_like(model, -7), i32, {-7, -7}));
  EXPECT_TRUE(matches(eye(3), {{3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1}}));
}

TEST(Creation, CountsWithArange) {
  EXPECT_TRUE(holds(arange(4), i64, {0, 1, 2, 3}));
  EXPECT_TRUE(holds(arange(2, 9, 3), i64, {2, 5, 8}));
  EXPECT_TRUE(holds(arange(5, -1, -2), i64, {5, 3, 1}));
  EXPECT_TRUE(holds(arange(0, 1, 0.25), f32, {0, 0.25, 0.5, 0.75}));
  EXPECT_EQ(arange(3, 1).shape(), Shape(0));
  constexpr std::int64_t beyond_double = (std::int64_t{1} << 60) + 1;
  EXPECT_EQ(arange(beyond_double, beyond_double + 2).to_vector<std::int64_t>(),
            (std::vector{beyond_double, beyond_double + 1}));
}

TEST(Creation, ConstantsArriveBitForBit) {
  using Limits = std::numeric_limits<float>;
  for (const float value : {0.1f, -0.0f, std::nextafter(1.0f, 2.0f), Limits::denorm_min(),
                            Limits::max(), -Limits::infinity(), Limits::quiet_NaN()}) {
    EXPECT_EQ(std::bit_cast<std::uint32_t>(full({}, value).item<float>()),
              std::bit_cast<std::uint32_t>(value));
  }
  EXPECT_EQ(full({}, UINT64_MAX - 1, u64).item<std::uint64_t>(), UINT64_MAX - 1);
}

TEST(Reading, ConvertsAsAstypeDoes) {
  const Tensor x = asarray({-1.75f, 0.0f, 2.5f});
  EXPECT_EQ(x.to_vector<int>(), (std::vector{-1, 0, 2}));
  EXPECT_EQ(x.to_vector<bool>(), (std::vector{true, false, true}));
  EXPECT_EQ(x.to_vector<double>(), (std::vector{-1.75, 0.0, 2.5}));
  EXPECT_EQ(asarray(std::vector{3}, {1, 1}).item<float>(), 3);
}

TEST(Printing, NestsBrackets) {
  EXPECT_EQ(printed(upload(7, i32)), "7");
  EXPECT_EQ(printed(asarray({1, 2, 3})), "[1, 2, 3]");
  EXPECT_EQ(printed(asarray({0.5f, 1.5f})), "[0.5, 1.5]");
  EXPECT_EQ(printed(asarray(std::vector{1, 2, 3, 4}, {2, 2})), "[[1, 2],\n [3, 4]]");
  EXPECT_EQ(printed(zeros({0})), "[]");
  EXPECT_TRUE(mentions(printed(upload({{2}, {nan, -inf}})), {"nan", "-inf"}));
}

TEST(Printing, LeavesOutTheMiddleOfALargeTensor) {
  const std::string text = printed(upload(host::iota({300, 400}), i32));
  EXPECT_TRUE(mentions(text, {"0,", "...", "119999]]"}));
  EXPECT_LT(text.size(), 2000U);
}

class CommaLocale : public testing::Test {
  struct Punctuation : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  void SetUp() override { previous_ = std::locale::global({previous_, new Punctuation}); }
  void TearDown() override { std::locale::global(previous_); }

  std::locale previous_;
};

TEST_F(CommaLocale, ChangesNeitherKernelsNorPrinting) {
  // No other test uses this expression, so its source is generated under this locale.
  const Tensor x = trunc(sigmoid(asarray({0.0f, 100.0f})) * 3.5) + 1000.5;
  EXPECT_EQ(printed(x), "[1001.5, 1003.5]");
}

}  // namespace
}  // namespace kiln::test
