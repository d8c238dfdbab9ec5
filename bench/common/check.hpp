#pragma once

#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

namespace bench {

/// Admits f32 sums in any order, and refuses TF32, whose error is near 3e-4.
inline constexpr double f32_tolerance = 5e-5;
inline constexpr double tf32_tolerance = 2e-3;
inline constexpr double bf16_tolerance = 1e-2;

struct Check {
  std::string what;
  double error;
  double tolerance;

  /// False for NaN.
  bool passed() const { return error <= tolerance; }
};

using Checks = std::vector<Check>;

/// The norm of `actual - expected` over the norm of `expected`.
class RelativeError {
 public:
  void add(double actual, double expected) {
    difference_ += (actual - expected) * (actual - expected);
    magnitude_ += expected * expected;
  }
  double value() const { return difference_ == 0 ? 0 : std::sqrt(difference_ / magnitude_); }

 private:
  double difference_ = 0;
  double magnitude_ = 0;
};

template <class T>
double relative_error(const std::vector<T>& actual, const std::vector<double>& expected) {
  RelativeError error;
  for (std::size_t i = 0; i < expected.size(); ++i) error.add(actual.at(i), expected[i]);
  return error.value();
}

}  // namespace bench
