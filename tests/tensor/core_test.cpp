#include <cmath>

#include "support/checks.hpp"

namespace kiln::test {
namespace {

using enum DType;

template <class T>
concept ReducesOver = requires(Tensor x, T axes) { max(x, axes); };

static_assert(ReducesOver<int> && ReducesOver<std::size_t> && ReducesOver<std::vector<int>>);
static_assert(!ReducesOver<float> && !ReducesOver<double> && !ReducesOver<bool>);
static_assert(std::is_constructible_v<Shape, int, std::size_t, short>);
static_assert(!std::is_constructible_v<Shape, double> && !std::is_constructible_v<Shape, bool>);
static_assert(!std::is_constructible_v<Tensor, float> && !std::is_constructible_v<Tensor, int>);
static_assert(!std::is_constructible_v<bool, Tensor>, "`if (a == b)` must not compile");
static_assert(dtype_of<long long> == i64 && dtype_of<unsigned char> == u8);

template <class... Errors>
constexpr bool are_kiln_errors = (std::is_base_of_v<Error, Errors> && ...);
static_assert(
    are_kiln_errors<InvalidArgument, IndexError, OutOfMemory, DeviceError, InternalError>);

TEST(Shapes, DescribeThemselves) {
  const Shape shape{2, std::size_t{3}, std::int64_t{4}};
  EXPECT_EQ(shape.rank(), 3);
  EXPECT_EQ(shape.count(), 24);
  EXPECT_EQ(shape[-1], 4);
  EXPECT_EQ(shape.str(), "[2, 3, 4]");
  EXPECT_EQ(shape, Shape(std::vector<int>{2, 3, 4}));
  EXPECT_NE(shape, Shape(2, 3));
  EXPECT_EQ(Shape().count(), 1);
  EXPECT_EQ(Shape().str(), "[]");
}

TEST(Shapes, RefuseAxesThatTheyCannotHave) {
  EXPECT_TRUE(throws([] { return Shape(7, 8)[2]; }, {"2", "[7, 8]"}));
  EXPECT_TRUE(throws([] { return Shape(7, 8)[-3]; }, {"-3"}));
  EXPECT_TRUE(throws([] { return Shape(std::vector<int>(max_rank + 1, 1)); }, {"8"}));
}

TEST(AxisLists, ResolveAgainstARank) {
  EXPECT_EQ(Axes(0, -1).resolve("sum", 3), Shape(0, 2));
  EXPECT_EQ(Axes::all().resolve("sum", 3), Shape(0, 1, 2));
  EXPECT_EQ(Axes().resolve("sum", 3), Shape());
  EXPECT_TRUE(throws([] { return Axes(5).resolve("sum", 3); }, {"sum", "5"}));
  EXPECT_TRUE(throws([] { return Axes(2, -1).resolve("sum", 3); }, {"sum"}));
}

TEST(DTypes, HaveNames) {
  EXPECT_EQ(name_of(bf16), "bf16");
  EXPECT_EQ(testing::PrintToString(u8), "u8");
}

TEST(DTypes, PromoteAsTheArrayApiAndPyTorchDo) {
  const std::vector<std::array<DType, 3>> rules{{boolean, boolean, boolean},
                                                {boolean, i8, i8},
                                                {boolean, f16, f16},
                                                {i8, i32, i32},
                                                {u8, u64, u64},
                                                {u8, i8, i16},
                                                {u8, i16, i16},
                                                {u16, i8, i32},
                                                {u32, i32, i64},
                                                {u32, i64, i64},
                                                {i64, f16, f16},
                                                {u64, bf16, bf16},
                                                {i32, f32, f32},
                                                {f16, bf16, f32},
                                                {f16, f32, f32},
                                                {bf16, f64, f64},
                                                {f32, f64, f64}};
  for (const auto& [a, b, result] : rules) {
    EXPECT_EQ(result_type(a, b), result) << a << " and " << b;
    EXPECT_EQ(result_type(b, a), result) << b << " and " << a;
  }
}

/// Checks every finite value and every rounding boundary against the format's definition.
template <class Half>
void expect_ieee_rounding(int fraction_bits, int bias) {
  const int one = 1 << fraction_bits;
  const int infinity = (2 * bias + 1) * one;
  const auto value_of = [&](int bits) {
    const int exponent = bits / one;
    const int significand = bits % one + (exponent > 0 ? one : 0);
    return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  };
  for (int bits = 0; bits < infinity; ++bits) {
    const double value = value_of(bits);
    const double tie = (value + value_of(bits + 1)) / 2;
    ASSERT_EQ(Half(value).bits, bits);
    ASSERT_EQ(Half(-value).bits, bits | 0x8000);
    ASSERT_EQ(static_cast<float>(Half(-value)), -value);
    ASSERT_EQ(Half(tie).bits, bits + bits % 2);
    // Rounding through float first would turn these two into ties.
    ASSERT_EQ(Half(std::nextafter(tie, 0)).bits, bits);
    ASSERT_EQ(Half(std::nextafter(tie, inf)).bits, bits + 1);
  }
  EXPECT_EQ(Half(1e300).bits, infinity);
  EXPECT_EQ(Half(1e-300).bits, 0);
  EXPECT_EQ(static_cast<float>(Half(-inf)), -inf);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(nan))));
}

TEST(HalfFloats, Float16RoundsToNearestEven) { expect_ieee_rounding<Float16>(10, 15); }
TEST(HalfFloats, BFloat16RoundsToNearestEven) { expect_ieee_rounding<BFloat16>(7, 127); }

TEST(Scalars, KeepTheirExactValue) {
  EXPECT_EQ(Scalar(true).type(), boolean);
  EXPECT_EQ(Scalar(1.5f).type(), f64);
  EXPECT_EQ(Scalar(-3).to_double(), -3);
  EXPECT_EQ(Scalar(-3).str(), "-3");
  EXPECT_EQ(Scalar(-1).bits_as(i16), 0xffffU);
  EXPECT_EQ(Scalar(UINT64_MAX).bits_as(u64), UINT64_MAX);
  EXPECT_EQ(Scalar(-2).bits_as(f32), 0xc0000000U);
  EXPECT_EQ(Scalar(1.0).bits_as(f16), 0x3c00U);
  EXPECT_TRUE(throws([] { return Scalar(UINT64_MAX).bits_as(i64); }));
}

TEST(Scalars, TakeTheTensorsDTypeWithinTheirKind) {
  EXPECT_EQ((ones({2}, f16) * 2.0).dtype(), f16);
  EXPECT_EQ((2 * ones({2}, bf16)).dtype(), bf16);
  EXPECT_EQ((ones({2}, u8) + std::int64_t{255}).dtype(), u8);
  EXPECT_EQ((ones({2}, i8) + true).dtype(), i8);
  EXPECT_EQ((ones({2}, boolean) & true).dtype(), boolean);
  EXPECT_EQ((ones({2}, boolean) + 1).dtype(), i64);
  EXPECT_EQ((ones({2}, i64) * 0.5).dtype(), f32);
  EXPECT_EQ((ones({2}, boolean) * 0.5).dtype(), f32);
  // A tensor with no axes is no C++ scalar.
  EXPECT_EQ((ones({2}, f16) * ones({}, f32)).dtype(), f32);
}

TEST(Scalars, MustFitAnIntegerDType) {
  EXPECT_TRUE(throws([] { return ones({2}, u8) + 256; }, {"256", "u8"}));
  EXPECT_TRUE(throws([] { return ones({2}, u32) * -1; }, {"-1", "u32"}));
  EXPECT_TRUE(throws([] { return full({2}, -129, i8); }, {"-129", "i8"}));
  EXPECT_EQ((ones({2}, i8) + -128).dtype(), i8);
}

}  // namespace
}  // namespace kiln::test
