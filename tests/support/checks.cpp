#include "support/checks.hpp"

#include <bit>
#include <cmath>
#include <cstdint>

namespace kiln::test {
namespace {

/// Calls `function` with a value of the C++ type that stores `type`.
template <class Function>
auto with_element_type(DType type, Function function) {
  switch (type) {
    case DType::boolean: return function(bool{});
    case DType::i8: return function(std::int8_t{});
    case DType::i16: return function(std::int16_t{});
    case DType::i32: return function(std::int32_t{});
    case DType::i64: return function(std::int64_t{});
    case DType::u8: return function(std::uint8_t{});
    case DType::u16: return function(std::uint16_t{});
    case DType::u32: return function(std::uint32_t{});
    case DType::u64: return function(std::uint64_t{});
    case DType::f16: return function(Float16{});
    case DType::bf16: return function(BFloat16{});
    case DType::f32: return function(float{});
    default: return function(double{});
  }
}

template <class T>
double widened(T value) {
  if constexpr (std::is_class_v<T>) {
    return static_cast<float>(value);
  } else {
    return static_cast<double>(value);
  }
}

bool is_within(double actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= tolerance;
}

/// Reports how many elements `agree` rejects, and the first few.
testing::AssertionResult compare(const Array& actual, const Array& expected,
                                 const std::function<bool(std::size_t)>& agree) {
  if (actual.shape != expected.shape || actual.values.size() != expected.values.size()) {
    return testing::AssertionFailure() << "the shape is " << actual.shape << ", expected "
                                       << expected.values.size() << " values in " << expected.shape;
  }
  constexpr std::size_t most_shown = 6;
  std::size_t wrong = 0;
  testing::Message examples;
  for (std::size_t i = 0; i < actual.values.size(); ++i) {
    if (agree(i) || ++wrong > most_shown) continue;
    examples << "\n  element " << i << " is " << actual.values[i] << ", expected "
             << expected.values[i];
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << wrong << " elements of " << actual.shape << " differ:" << examples;
}

}  // namespace

Tensor upload(const Array& x, DType type) {
  return with_element_type(type, [&]<class T>(T) {
    std::vector<T> values;
    values.reserve(x.values.size());
    for (const double value : x.values) values.push_back(static_cast<T>(value));
    return asarray(values, x.shape);
  });
}

Array download(const Tensor& x) {
  return with_element_type(x.dtype(), [&]<class T>(T) {
    std::vector<double> values;
    values.reserve(x.size());
    for (const T value : x.to_vector<T>()) values.push_back(widened(value));
    return Array(x.shape(), std::move(values));
  });
}

Array rounded(const Array& x, DType type) {
  return with_element_type(type, [&]<class T>(T) {
    return host::map(x, [](double value) { return widened(static_cast<T>(value)); });
  });
}

testing::AssertionResult matches(const Tensor& actual, const Array& expected,
                                 const Array& tolerance) {
  const Array values = download(actual);
  const Array bounds = host::broadcast_to(tolerance, expected.shape);
  return compare(values, expected, [&](std::size_t i) {
    return is_within(values.values[i], expected.values[i], std::abs(bounds.values[i]));
  });
}

testing::AssertionResult holds(const Tensor& actual, const std::vector<double>& expected) {
  return matches(actual, {actual.shape(), expected});
}

testing::AssertionResult holds(const Tensor& actual, DType type,
                               const std::vector<double>& expected) {
  if (actual.dtype() == type) return holds(actual, expected);
  return testing::AssertionFailure() << "the dtype is " << actual.dtype() << ", expected " << type;
}

testing::AssertionResult same_bits(const Tensor& a, const Tensor& b) {
  const Array left = download(a);
  const Array right = download(b);
  return compare(left, right, [&](std::size_t i) {
    return std::bit_cast<std::uint64_t>(left.values[i]) ==
           std::bit_cast<std::uint64_t>(right.values[i]);
  });
}

testing::AssertionResult mentions(std::string_view text, Words words) {
  for (const std::string_view word : words) {
    if (text.find(word) == std::string_view::npos) {
      return testing::AssertionFailure() << '"' << text << "\" lacks \"" << word << '"';
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace kiln::test
