#include <cmath>
#include <limits>

#include "support/checks.hpp"

namespace kiln::test {
namespace {

using enum DType;

TEST(Elementwise, Broadcasts) {
  const std::vector<std::pair<Shape, Shape>> cases{
      {{}, {}},         {{}, {5}},           {{7, 1}, {9}},
      {{33, 65}, {65}}, {{33, 65}, {33, 1}}, {{2, 1, 3, 1}, {5, 1, 4}},
      {{0, 3}, {1, 3}}, {{1}, {0}}};
  for (const auto& [left, right] : cases) {
    const Array a = host::iota(left);
    const Array b = host::iota(right) * 4096;
    EXPECT_TRUE(matches(upload(a) - upload(b), a - b)) << left << " and " << right;
  }
}

TEST(Elementwise, CoversEveryLength) {
  for (const int length : {1, 2, 3, 15, 16, 17, 255, 256, 257, 4095, 4097, 1'000'003}) {
    const Array x = host::iota({length});
    EXPECT_TRUE(matches(3 - upload(x), 3 - x));
  }
}

TEST(Elementwise, PromotesMixedOperands) {
  const Tensor bytes = upload({{2}, {200, 3}}, u8);
  const Tensor sum = bytes + upload({{2}, {100, -4}}, i8);
  const Tensor half = bytes / 2;
  const Tensor product = upload({{2}, {2047, 1}}, f16) * upload({{2}, {255, 1}}, bf16);
  const Tensor below = upload({{2}, {-1, 1}}, i32) < upload({{2}, {4e9, 0}}, u32);
  eval(sum, half, product, below);
  EXPECT_TRUE(holds(sum, i16, {300, -1}));
  EXPECT_EQ(half.dtype(), f32);
  EXPECT_TRUE(matches(half, {{2}, {100, 1.5}}, 100 * 8 * roundoff));
  EXPECT_TRUE(holds(product, f32, {2047 * 255, 1}));
  EXPECT_TRUE(holds(below, boolean, {1, 0}));
  EXPECT_EQ(exp(bytes).dtype(), f32);
  EXPECT_EQ(sqrt(below).dtype(), f32);
  EXPECT_EQ(floor(bytes).dtype(), u8);
}

/// Evaluates the results together, so that they can share a kernel.
void expect_all_hold(DType type, const std::vector<std::pair<Tensor, std::vector<double>>>& cases) {
  std::vector<Tensor> results(cases.size());
  for (std::size_t i = 0; i < cases.size(); ++i) results[i] = cases[i].first;
  eval(results);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_TRUE(holds(results[i], type, cases[i].second)) << "case " << i;
  }
}

TEST(Elementwise, ComparesAndClassifies) {
  const Tensor a = upload({{5}, {1, 2, inf, nan, -0.0}});
  const Tensor b = upload({{5}, {2, 2, 2, nan, 0}});
  expect_all_hold(boolean, {{a == b, {0, 1, 0, 0, 1}},
                            {a != b, {1, 0, 1, 1, 0}},
                            {a < b, {1, 0, 0, 0, 0}},
                            {a <= b, {1, 1, 0, 0, 1}},
                            {a > b, {0, 0, 1, 0, 0}},
                            {a >= b, {0, 1, 1, 0, 1}},
                            {isnan(a), {0, 0, 0, 1, 0}},
                            {isinf(-a), {0, 0, 1, 0, 0}},
                            {isfinite(a), {1, 1, 0, 0, 1}},
                            {astype(a, boolean), {1, 1, 1, 1, 0}}});
}

TEST(Elementwise, CombinesBools) {
  const Tensor a = asarray({false, false, true, true});
  const Tensor b = asarray({false, true, false, true});
  expect_all_hold(boolean, {{logical_and(a, b), {0, 0, 0, 1}},
                            {logical_or(a, b), {0, 1, 1, 1}},
                            {a ^ b, {0, 1, 1, 0}},
                            {!a, {1, 1, 0, 0}},
                            {~b, {1, 0, 1, 0}}});
}

TEST(Elementwise, Selects) {
  const Tensor x = upload({{4}, {-2, 0.5, 3, nan}});
  expect_all_hold(f32, {{clip(x, 0, 1), {0, 0.5, 1, nan}},
                        {clip(x, upload({{4}, {-1, 1, 0, 0}}), 2), {-1, 1, 2, nan}},
                        {where(x > 0, x, -inf), {-inf, 0.5, 3, -inf}},
                        {where(x > 0, 1.0, 2.0), {2, 1, 1, 2}}});
}

TEST(Elementwise, FloorDividesFloats) {
  const Tensor a = upload({{7}, {7.5, -7.5, 7.5, 6, 1, -1, 0}});
  const Tensor b = upload({{7}, {2, 2, -2, 3, 0, 0, 0}});
  EXPECT_TRUE(holds(floor_divide(a, b), f32, {3, -4, -4, 2, inf, -inf, nan}));
}

TEST(Elementwise, RaisesIntegersToPowers) {
  EXPECT_TRUE(
      holds(pow(asarray({3, -2, 0, 7}), asarray({19, 3, 0, 1})), i32, {1162261467, -8, 1, 7}));
  EXPECT_TRUE(holds(square(asarray({-3, 46340})), i32, {9, 2147395600}));
}

TEST(Elementwise, CompoundAssignmentKeepsTheDType) {
  Tensor x = upload({{2}, {1, 2}}, f16);
  x += 3;
  x *= asarray({2.0f, 4.0f});
  x -= 2;
  x /= 2;
  EXPECT_TRUE(holds(x, f16, {3, 9}));
}

TEST(Astype, TruncatesFloatsAndWrapsIntegers) {
  EXPECT_TRUE(
      holds(astype(upload({{4}, {-2.75, -0.5, 2.75, 0x1p40}}), i64), i64, {-2, 0, 2, 0x1p40}));
  EXPECT_TRUE(holds(astype(asarray({-1, 256, 300}), u8), u8, {255, 0, 44}));
  EXPECT_TRUE(holds(astype(asarray({UINT32_MAX, (1U << 24) + 1}), f32), f32, {0x1p32, 0x1p24}));
}

TEST(Astype, RoundsToHalfFloatsAsTheHostDoes) {
  const Array edges{{12},
                    {2049, 2051, 257, 259, 65519, 65520, 0x1p-24, 0x1p-25, 0x1.8p-24,
                     std::numeric_limits<float>::max(), -inf, nan}};
  const Array x = host::concat(edges, Samples().uniform({1001}, -300, 300), 0);
  for (const DType type : {f16, bf16}) {
    EXPECT_TRUE(matches(astype(upload(x), type), rounded(x, type))) << type;
  }
}

/// An operation on integers, with its result before it wraps around.
template <class T>
struct IntegerRule {
  Tensor result;
  std::uint64_t (*exact)(T, T);
};

template <class T>
std::uint64_t wide(T value) {
  return static_cast<std::uint64_t>(+value);
}

template <class T>
std::uint64_t floor_quotient(T a, T b) {
  if (b == 0) return 0;
  if (std::cmp_equal(b, -1)) return -wide(a);
  return wide(a / b) - (a % b != 0 && std::cmp_less(a, 0) != std::cmp_less(b, 0) ? 1 : 0);
}

template <class T>
class Integers : public testing::Test {};
using IntegerTypes =
    testing::Types<std::int8_t, std::uint16_t, std::int32_t, std::int64_t, std::uint64_t>;
TYPED_TEST_SUITE(Integers, IntegerTypes, );

TYPED_TEST(Integers, WrapAroundAndDivideAsNumPyDoes) {
  using T = TypeParam;
  using Limits = std::numeric_limits<T>;
  const std::vector<T> edges{0, 1, 2, 7, 100, T(-1), T(-2), T(-7), Limits::min(), Limits::max()};
  const Tensor left = asarray(edges, {edges.size(), 1});
  const Tensor right = asarray(edges);
  const std::vector<IntegerRule<T>> rules{
      {left + right, [](T a, T b) { return wide(a) + wide(b); }},
      {left - right, [](T a, T b) { return wide(a) - wide(b); }},
      {-left * right, [](T a, T b) { return -wide(a) * wide(b); }},
      {floor_divide(left, right), floor_quotient<T>},
      {left % right,
       [](T a, T b) { return b == 0 ? 0 : wide(a) - floor_quotient(a, b) * wide(b); }},
      {(left & right) ^ (~left | right), [](T a, T b) { return wide((a & b) ^ (~a | b)); }},
      {maximum(left, right), [](T a, T b) { return wide(std::max(a, b)); }},
      {minimum(left, right), [](T a, T b) { return wide(std::min(a, b)); }},
      {abs(left) + sign(right),
       [](T a, T b) {
         return (a > 0 ? wide(a) : -wide(a)) + wide(b > 0 ? 1 : b == 0 ? 0 : -1);
       }},
      // A compiler that assumes no overflow, or computes in a wider type, gets this one wrong.
      {where(left + right > left, left, right),
       [](T a, T b) { return wide(static_cast<T>(wide(a) + wide(b)) > a ? a : b); }},
  };
  std::vector<Tensor> results(rules.size());
  for (std::size_t i = 0; i < rules.size(); ++i) results[i] = rules[i].result;
  eval(results);
  for (std::size_t i = 0; i < rules.size(); ++i) {
    std::vector<T> expected;
    for (const T a : edges) {
      for (const T b : edges) expected.push_back(static_cast<T>(rules[i].exact(a, b)));
    }
    EXPECT_EQ(results[i].dtype(), dtype_of<T>) << "rule " << i;
    EXPECT_EQ(results[i].template to_vector<T>(), expected) << "rule " << i;
  }
}

}  // namespace
}  // namespace kiln::test
