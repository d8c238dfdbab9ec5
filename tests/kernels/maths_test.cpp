#include <cmath>
#include <limits>

#include "kernels/support.hpp"

namespace kiln::test {
namespace {

template <class T>
struct MathFunction {
  const char* name;
  Val<T> (*on_device)(const Val<T>&, const Val<T>&);
  long double (*on_host)(long double, long double);
  double ulps;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FORMULA(name, device, host, ulps)                                                       \
  MathFunction<T> {                                                                             \
    name, [](const Val<T>& x, [[maybe_unused]] const Val<T>& y) { return device; },             \
        [](long double x, [[maybe_unused]] long double y) -> long double { return host; }, ulps \
  }
#define OF_ONE(name, ulps) FORMULA(#name, name(x), std::name(x), ulps)
#define OF_TWO(name, ulps) FORMULA(#name, name(x, y), std::name(x, y), ulps)
#define PREDICATE(name) FORMULA(#name, cast<T>(name(x)), std::name(x), 0)
// NOLINTEND(bugprone-macro-parentheses)

/// 4 ulp, or the bound that the device's own specification gives where that is wider.
double bound(double opencl, double cuda = 4) {
  return runs_on("opencl") ? opencl : (runs_on("cuda") ? cuda : 4);
}

template <class T>
std::vector<MathFunction<T>> math_functions() {
  return {OF_ONE(abs, 0),
          OF_ONE(floor, 0),
          OF_ONE(ceil, 0),
          OF_ONE(trunc, 0),
          OF_ONE(round, 0),
          OF_ONE(rint, 0),
          OF_ONE(sqrt, 4),
          OF_ONE(cbrt, 4),
          OF_ONE(exp, 4),
          OF_ONE(exp2, 4),
          OF_ONE(expm1, 4),
          OF_ONE(log, 4),
          OF_ONE(log2, 4),
          OF_ONE(log10, 4),
          OF_ONE(log1p, 4),
          OF_ONE(sin, 4),
          OF_ONE(cos, 4),
          OF_ONE(tan, bound(5)),
          OF_ONE(asin, 4),
          OF_ONE(acos, 4),
          OF_ONE(atan, bound(5)),
          OF_ONE(sinh, 4),
          OF_ONE(cosh, 4),
          OF_ONE(tanh, bound(5)),
          OF_ONE(asinh, 4),
          OF_ONE(acosh, 4),
          OF_ONE(atanh, bound(5)),
          OF_ONE(erf, bound(16)),
          OF_ONE(erfc, bound(16, 5)),
          OF_TWO(pow, bound(16)),
          OF_TWO(atan2, bound(6)),
          OF_TWO(hypot, 4),
          OF_TWO(fmod, 0),
          OF_TWO(copysign, 0),
          PREDICATE(isnan),
          PREDICATE(isinf),
          PREDICATE(isfinite),
          FORMULA("rsqrt", rsqrt(x), 1 / std::sqrt(x), 4),
          FORMULA("sign", sign(x), x > 0 ? 1 : (x < 0 ? -1 : x), 0)};
}

struct FloatFormat {
  int digits;
  int least_exponent;
  int most_exponent;
};

template <class T>
long double widened(T x) {
  if constexpr (std::is_class_v<T>) {
    return static_cast<float>(x);
  } else {
    return x;
  }
}

bool is_within(long double actual, long double exact, double ulps, FloatFormat format) {
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) && std::isnan(actual);
  if (exact == 0 && actual == 0) return std::signbit(exact) == std::signbit(actual);
  if (std::isinf(exact)) return actual == exact;
  const long double overflow = std::ldexp(1.0L, format.most_exponent);
  const auto finite = [&](long double x) { return std::clamp(x, -overflow, overflow); };
  const int exponent = std::max(std::ilogb(finite(exact)), format.least_exponent - 1);
  return std::abs(finite(actual) - finite(exact)) <=
         ulps * std::ldexp(1.0L, exponent + 1 - format.digits);
}

/// Every pair of special values, then random ones of many magnitudes.
template <class T>
std::pair<std::vector<T>, std::vector<T>> math_operands(FloatFormat format) {
  const std::vector<double> special{0.0,
                                    -0.0,
                                    1,
                                    -1,
                                    0.5,
                                    -0.5,
                                    2,
                                    2.5,
                                    -3,
                                    88.5,
                                    -100,
                                    inf,
                                    -inf,
                                    nan,
                                    std::nextafter(0.5F, 0.0F),
                                    std::ldexp(1.5, format.most_exponent - 1),
                                    std::ldexp(1.0, format.least_exponent - 3)};
  std::vector<T> x;
  std::vector<T> y;
  for (const double first : special) {
    for (const double second : special) {
      x.push_back(static_cast<T>(first));
      y.push_back(static_cast<T>(second));
    }
  }
  std::mt19937 random(1);
  std::uniform_real_distribution<double> unit(-1, 1);
  while (x.size() < 2048) {
    x.push_back(static_cast<T>(std::ldexp(unit(random), static_cast<int>(x.size() % 28) - 12)));
    y.push_back(static_cast<T>(8 * unit(random)));
  }
  return {x, y};
}

template <class T>
void check_functions(const std::vector<MathFunction<T>>& functions, FloatFormat format) {
  const Kernel kernel("maths",
                      [&](View<const T> x, View<const T> y, View<T> out) {
                        const Val<int> i = global_index().x;
                        const Val<T> a = x[i];
                        const Val<T> b = y[i];
                        for (int f = 0; f < std::ssize(functions); ++f)
                          out[f * x.size() + i] = functions[f].on_device(a, b);
                      },
                      {.bounds_checks = false});
  const auto [x, y] = math_operands<T>(format);
  Buffer<T> out(functions.size() * x.size());
  kernel.launch(x.size() / 64, 64, Buffer<T>(x), Buffer<T>(y), out);
  const std::vector<T> results = out.to_vector();
  for (std::size_t f = 0; f < functions.size(); ++f) {
    // A 16-bit result is an f32 one, rounded.
    const double ulps = sizeof(T) == 2 && functions[f].ulps > 0 ? 0.501 : functions[f].ulps;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const long double exact = functions[f].on_host(widened(x[i]), widened(y[i]));
      const long double actual = widened(results[f * x.size() + i]);
      if (is_within(actual, exact, ulps, format)) continue;
      ADD_FAILURE() << std::setprecision(18) << functions[f].name << " of " << widened(x[i])
                    << " and " << widened(y[i]) << " is " << actual << ", not " << exact;
      break;
    }
  }
}

TEST(KernelMaths, F32IsAccurate) { check_functions(math_functions<float>(), {24, -125, 128}); }

TEST(KernelMaths, F64IsAccurate) {
  SKIP_WITHOUT_F64();
  check_functions(math_functions<double>(), {53, -1021, 1024});
}

// All functions reach f32 by one path, so a few stand for them.
template <class T>
std::vector<MathFunction<T>> half_functions() {
  return {OF_ONE(round, 0), OF_ONE(sqrt, 4),  OF_ONE(exp, 4),
          OF_ONE(log, 4),   OF_TWO(hypot, 4), PREDICATE(isinf)};
}

TEST(KernelMaths, HalfFloatsRoundAnF32Result) {
  check_functions(half_functions<Float16>(), {11, -13, 16});
  check_functions(half_functions<BFloat16>(), {8, -125, 128});
}

TEST(KernelMaths, OnlyFmaAndFastMathFuseProducts) {
  const auto body = [](Val<float> x, View<float> out) {
    out[0] = x * x - 1;
    out[1] = fma(x, x, -1);
  };
  Buffer<float> out(2);
  Kernel("strict", body).launch(1, 1, 1 + 0x1p-12F, out);
  EXPECT_EQ(out.to_vector(), (Floats{0x1p-11F, 0x1p-11F + 0x1p-24F}));
  Kernel("fast", body, {.fast_math = true}).launch(1, 1, 1 + 0x1p-12F, out);
  EXPECT_EQ(out.to_vector(), Floats(2, 0x1p-11F + 0x1p-24F));
}

TEST(KernelMaths, FastMathStaysClose) {
  const Kernel kernel(
      "fast",
      [](View<const float> in, View<float> out) {
        const Val<int> i = global_index().x;
        const Val<float> x = in[i];
        out.store(7 * i, Vec<float>{3 / x, sqrt(x), rsqrt(x), exp(x), log(x), sin(x), cos(x)});
      },
      {.fast_math = true});
  const Floats in = tabulated<float>(256, [](int i) { return (i + 1) / 82.0; });
  Buffer<float> out(7 * in.size());
  kernel.launch(4, 64, Buffer<float>(in), out);
  const Floats results = out.to_vector();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const double x = in[i / 7];
    const double exact = std::array{3 / x,       std::sqrt(x), 1 / std::sqrt(x), std::exp(x),
                                    std::log(x), std::sin(x),  std::cos(x)}[i % 7];
    ASSERT_NEAR(results[i], exact, 1e-5 * std::max(std::abs(exact), 1.0)) << i % 7 << " of " << x;
  }
}

TEST(KernelMaths, BitFunctionsAndSaturation) {
  const Kernel kernel("bits", [](Val<int> x, Val<float> real, View<int> out) {
    const Val<std::int8_t> small = cast<std::int8_t>(x);
    const Val<float> not_a_number = sqrt(-real);
    out.store(0, Vec<int>{popcount(x), countl_zero(x), countr_zero(x), reverse_bits(x),
                          mul_hi(x, 1 << 30), add_sat(small, 100), sub_sat(-small, 100),
                          bitcast<int>(real), saturating_cast<int>(real),
                          saturating_cast<std::uint8_t>(-x), saturating_cast<int>(not_a_number),
                          clamp(x, 0, 9), cast<int>(isnan(min(not_a_number, 1)))});
  });
  Buffer<int> out(13);
  kernel.launch(1, 1, 0x68, 0x1p40F, out);
  EXPECT_EQ(out.to_vector(),
            (Ints{3, 25, 3, 0x16000000, 0x1A, 127, -128, 0x53800000, INT32_MAX, 0, 0, 9, 1}));
}

}  // namespace
}  // namespace kiln::test
