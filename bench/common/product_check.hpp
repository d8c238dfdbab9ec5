#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "common/check.hpp"
#include "common/lines.hpp"
#include "common/random_data.hpp"
#include "common/reference.hpp"

// Checks a matrix product at a few rows and columns, so that little has to leave the device.
namespace bench {

/// Reads the elements at some positions of a row-major array.
using Gather = std::function<reference::Values(const std::vector<std::size_t>&)>;

struct ProductShape {
  std::size_t batch, m, n, k;
  /// Whether `a` is stored as `[k, m]`, and `b` as `[n, k]`.
  bool a_transposed = false, b_transposed = false;

  static ProductShape square(std::size_t side) { return {1, side, side, side}; }
};

struct ProductElement {
  std::size_t column;
  double actual;
  double expected = 0;
  double magnitude = 0;  ///< This element of `|A|*|B|`.
};

using ProductSample = std::vector<ProductElement>;

inline ProductSample sample_product(const ProductShape& shape, const Gather& a, const Gather& b,
                                    const Gather& result, RandomData& random) {
  constexpr std::size_t sampled_matrices = 3;
  constexpr std::size_t sampled_lines = 32;
  const auto [batch, m, n, k, a_transposed, b_transposed] = shape;

  ProductSample sample;
  for (const std::size_t matrix : random.sample(batch, sampled_matrices)) {
    const std::vector<std::size_t> rows = random.sample(m, sampled_lines);
    const std::vector<std::size_t> columns = random.sample(n, sampled_lines);
    std::vector<std::size_t> crossings;
    for (const std::size_t row : rows) {
      for (const std::size_t column : columns) crossings.push_back((matrix * m + row) * n + column);
    }
    const reference::Values left = a(positions_of_lines(matrix, m, k, !a_transposed, rows));
    const reference::Values right = b(positions_of_lines(matrix, n, k, b_transposed, columns));
    const reference::Values actual = result(crossings);

    for (std::size_t i = 0; i < crossings.size(); ++i) {
      const std::size_t row = i / columns.size(), column = i % columns.size();
      ProductElement element{columns[column], actual[i]};
      for (std::size_t step = 0; step < k; ++step) {
        const double term = left[row * k + step] * right[column * k + step];
        element.expected += term;
        element.magnitude += std::abs(term);
      }
      sample.push_back(element);
    }
  }
  return sample;
}

inline double error_in_norm(const ProductSample& sample) {
  RelativeError error;
  for (const ProductElement& element : sample) error.add(element.actual, element.expected);
  return error.value();
}

/// Relative to `|A|*|B|`. With widely spread data, a norm would see only the largest elements.
inline double worst_element_error(const ProductSample& sample) {
  double worst = 0;
  for (const ProductElement& element : sample) {
    if (element.actual == element.expected) continue;
    const double error = std::abs(element.actual - element.expected) / element.magnitude;
    if (std::isnan(error)) return error;
    worst = std::max(worst, error);
  }
  return worst;
}

}  // namespace bench
