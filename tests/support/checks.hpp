#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "kiln/kiln.hpp"
#include "support/array.hpp"
#include "support/samples.hpp"

#define SKIP_WITHOUT_F64() \
  if (!::kiln::default_device().info().has_f64) GTEST_SKIP() << "the device has no f64"

namespace kiln::test {

using constants::inf;
using constants::nan;
using host::Array;

/// The relative error of one correctly rounded f32 operation: half an ulp.
inline constexpr double roundoff = 0x1p-24;

/// The error allowed in an f32 sum of any length, relative to the sum of the terms' magnitudes:
/// the worst case of pairwise summation over runs of about a hundred. One running total exceeds it
/// from some thousands of terms on.
inline constexpr double sum_roundoff = 128 * roundoff;

// These convert on the host, so they add no kernel to the one under test.
Tensor upload(const Array& x, DType type = DType::f32);
Array download(const Tensor& x);
/// The nearest values that `type` holds.
Array rounded(const Array& x, DType type);

/// The same shape, and values within `tolerance`, which broadcasts. NaN matches NaN.
testing::AssertionResult matches(const Tensor& actual, const Array& expected,
                                 const Array& tolerance = 0);
/// Exactly these values in row-major order, whatever the shape.
testing::AssertionResult holds(const Tensor& actual, const std::vector<double>& expected);
testing::AssertionResult holds(const Tensor& actual, DType type,
                               const std::vector<double>& expected);
testing::AssertionResult same_bits(const Tensor& a, const Tensor& b);

using Words = std::initializer_list<std::string_view>;
testing::AssertionResult mentions(std::string_view text, Words words);

/// `action` throws `Expected`, with a message that holds all of `words`.
template <class Expected = InvalidArgument>
testing::AssertionResult throws(const std::function<void()>& action, Words words = {}) {
  try {
    action();
  } catch (const Expected& error) {
    return mentions(error.what(), words);
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << "threw the wrong type: " << error.what();
  }
  return testing::AssertionFailure() << "threw nothing";
}

/// Whether `device` belongs to `backend`, such as `opencl`.
inline bool runs_on(std::string_view backend, Device device = default_device()) {
  return device.id().starts_with(backend);
}

}  // namespace kiln::test
