#include <cmath>
#include <limits>
#include <numbers>

#include "support/checks.hpp"

namespace kiln::test {
namespace {

using Real = long double;
using In = const Tensor&;

struct Function {
  const char* name;
  bool is_binary;
  Tensor (*on_device)(In, In);
  Real (*exact)(Real, Real);
  double ulps = 4;
  /// The OpenCL specification's bound, where it is wider.
  double opencl_ulps = 0;
  bool zero_has_sign = true;
};

#define UNARY(function, formula)                                                            \
  .name = #function, .is_binary = false, .on_device = [](In x, In) { return function(x); }, \
  .exact = [](Real x, Real) -> Real { return (formula); }
#define BINARY(function, formula)                                                               \
  .name = #function, .is_binary = true, .on_device = [](In a, In b) { return function(a, b); }, \
  .exact = [](Real a, Real b) -> Real { return (formula); }

/// The bound for a correctly rounded result, with room for the reference's own rounding.
constexpr double nearest = 0.501;

constexpr Real infinite = std::numeric_limits<Real>::infinity();

Real python_remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(rest, b);
  return (rest < 0) == (b < 0) ? rest : rest + b;
}

const std::vector<Function> functions{
    {UNARY(negative, -x), .ulps = 0},
    {UNARY(abs, std::abs(x)), .ulps = 0},
    {UNARY(floor, std::floor(x)), .ulps = 0},
    {UNARY(ceil, std::ceil(x)), .ulps = 0},
    {UNARY(trunc, std::trunc(x)), .ulps = 0},
    {UNARY(round, std::nearbyint(x)), .ulps = 0},
    {UNARY(sign, x > 0   ? 1
                 : x < 0 ? -1
                         : x),
     .ulps = 0, .zero_has_sign = false},
    {UNARY(relu, x < 0 ? 0 : x), .ulps = 0, .zero_has_sign = false},
    {UNARY(square, x* x), .ulps = nearest},
    {UNARY(reciprocal, 1 / x)},
    {UNARY(sqrt, std::sqrt(x))},
    {UNARY(rsqrt, 1 / std::sqrt(x))},
    {UNARY(exp, std::exp(x))},
    {UNARY(expm1, std::expm1(x))},
    {UNARY(log, std::log(x))},
    {UNARY(log1p, std::log1p(x))},
    {UNARY(sin, std::sin(x))},
    {UNARY(cos, std::cos(x))},
    {UNARY(tanh, std::tanh(x)), .opencl_ulps = 5},
    {UNARY(erf, std::erf(x)), .opencl_ulps = 16},
    // OpenCL allows 3 for the exponential and 2.5 for the division.
    {UNARY(sigmoid, 1 / (1 + std::exp(-x))), .opencl_ulps = 6},
    {BINARY(add, a + b), .ulps = nearest},
    {BINARY(subtract, a - b), .ulps = nearest},
    {BINARY(multiply, a* b), .ulps = nearest},
    {BINARY(divide, a / b)},
    {BINARY(remainder, python_remainder(a, b)), .ulps = nearest},
    {BINARY(pow, std::pow(a, b)), .opencl_ulps = 16},
    {BINARY(maximum, std::isnan(b) ? b : std::max(a, b)), .ulps = 0, .zero_has_sign = false},
    {BINARY(minimum, std::isnan(b) ? b : std::min(a, b)), .ulps = 0, .zero_has_sign = false},
};

struct Format {
  DType type;
  int precision;
  int max_exponent;

  Real smallest_normal() const { return std::ldexp(1.0L, 1 - max_exponent); }
  Real ulp_at(Real x) const {
    return std::ldexp(1.0L, std::ilogb(std::max(std::abs(x), smallest_normal())) + 1 - precision);
  }
  Real overflow_threshold() const {
    return std::ldexp(2 - std::ldexp(1.0L, -precision), max_exponent);
  }
};

constexpr Format f16{DType::f16, 11, 15};
constexpr Format bf16{DType::bf16, 8, 127};
constexpr Format f32{DType::f32, 24, 127};
constexpr Format f64{DType::f64, 53, 1023};

/// Special values, then `count` each of small values, moderate ones, and every binade in range.
Array sweep(int count, int max_exponent) {
  std::vector<double> values{0,  -0.0, inf, -inf, nan,  1,   -1,  2,
                             -2, 3,    -3,  0.5,  -0.5, 1.5, 2.5, -2.5};
  values.push_back(std::nextafter(0.5f, 0.0f));
  Samples samples;
  const auto draw = [&](double bound) { return samples.uniform({}, -bound, bound).values[0]; };
  for (int i = 0; i < count; ++i) {
    values.push_back(draw(4) / 3 * std::numbers::pi);
    values.push_back(draw(100));
    values.push_back((i % 2 == 0 ? 1 : -1) * std::exp2(draw(max_exponent - 1)));
  }
  return {{values.size()}, values};
}

struct Inputs {
  Array a, b;
};

Inputs inputs_for(const Function& function, const Format& format) {
  if (!function.is_binary) return {rounded(sweep(10000, format.max_exponent), format.type), 0};
  const Array values = rounded(sweep(30, 15), format.type);
  const Shape pairs{values.shape[0], values.shape[0]};
  const Array rows = host::broadcast_to(values, pairs);
  return {host::matrix_transpose(rows), rows};
}

Real error_in_ulps(Real actual, Real exact, const Format& format) {
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) == std::isnan(actual) ? 0 : infinite;
  }
  if (std::abs(exact) >= format.overflow_threshold())
    return actual == exact * infinite ? 0 : infinite;
  // Devices may flush a subnormal result of f32 or f64 arithmetic.
  const Real flushed = (format.type == DType::f64 ? f64 : f32).smallest_normal();
  if (exact != 0 && std::abs(exact) < flushed && std::abs(actual) <= flushed) return 0;
  return std::abs(actual - exact) / format.ulp_at(exact);
}

double allowed_ulps(const Function& function, const Format& format) {
  const double ulps = std::max(function.ulps, runs_on("opencl") ? function.opencl_ulps : 0);
  // 16-bit results are computed in f32 and rounded once.
  if (is_half(format.type)) return nearest + std::ldexp(ulps, format.precision - f32.precision);
  return ulps;
}

void expect_accurate(const Function& function, const Format& format, const Inputs& inputs,
                     const Tensor& result) {
  ASSERT_EQ(result.dtype(), format.type) << function.name;
  const Array actual = download(result);
  Real worst = 0;
  std::string worst_case;
  for (std::size_t i = 0; i < actual.values.size(); ++i) {
    const double a = inputs.a.values[i];
    const double b = function.is_binary ? inputs.b.values[i] : 0;
    const double value = actual.values[i];
    const Real exact = function.exact(a, b);
    const bool wrong_zero =
        function.zero_has_sign && exact == 0 && std::signbit(exact) != std::signbit(value);
    const Real error = wrong_zero ? infinite : error_in_ulps(value, exact, format);
    if (error <= worst) continue;
    worst = error;
    worst_case =
        (testing::Message() << "(" << a << ", " << b << ") = " << value << ", not " << exact)
            .GetString();
  }
  EXPECT_LE(worst, allowed_ulps(function, format)) << function.name << worst_case;
}

/// Evaluates the functions together, so that they can share a few kernels.
void expect_accurate(const std::vector<Function>& group, const Format& format) {
  for (const bool is_binary : {false, true}) {
    std::vector<Function> chosen = group;
    std::erase_if(chosen, [&](const Function& f) { return f.is_binary != is_binary; });
    if (chosen.empty()) continue;
    const Inputs inputs = inputs_for(chosen.front(), format);
    const Tensor a = upload(inputs.a, format.type);
    const Tensor b = upload(inputs.b, format.type);
    std::vector<Tensor> results(chosen.size());
    for (std::size_t i = 0; i < chosen.size(); ++i) results[i] = chosen[i].on_device(a, b);
    eval(results);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      expect_accurate(chosen[i], format, inputs, results[i]);
    }
  }
}

TEST(Accuracy, InF32) {
  for (const Function& function : functions) expect_accurate({function}, f32);
}

TEST(Accuracy, InF64) {
  SKIP_WITHOUT_F64();
  expect_accurate(functions, f64);
}

TEST(Accuracy, InF16) { expect_accurate(functions, f16); }
TEST(Accuracy, InBF16) { expect_accurate(functions, bf16); }

TEST(Accuracy, OfGelu) {
  const Array x = Samples().uniform({10001}, -8, 8);
  const Array exact =
      host::map(x, [](double v) { return v * std::erfc(-v / std::numbers::sqrt2) / 2; });
  // For negative x, the rounding of x / sqrt(2) alone costs about x^2 ulps of the tiny result, so
  // the error is measured in ulps of x, each of which is at most two roundoffs.
  const double ulps = runs_on("opencl") ? 16 : 4;
  EXPECT_TRUE(matches(gelu(upload(x)), exact, x * (2 * ulps * roundoff)));
}

TEST(Accuracy, NothingOverflowsInsideAFunction) {
  const Tensor far = asarray({100.0f, -100.0f});
  const double flushed = 0x1p-126;
  EXPECT_TRUE(matches(tanh(far), {{2}, {1, -1}}));
  EXPECT_TRUE(matches(sigmoid(far), {{2}, {1, 0}}, flushed));
  EXPECT_TRUE(matches(gelu(upload({{5}, {20, -20, 0x1p127, inf, nan}})),
                      {{5}, {20, 0, 0x1p127, inf, nan}}, flushed));
}

}  // namespace
}  // namespace kiln::test
