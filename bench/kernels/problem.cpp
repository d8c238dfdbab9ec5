#include "kernels/problem.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "common/random_data.hpp"

namespace bench::kernels {
namespace {

int at_most(double size, int limit) {
  if (!(size <= limit))
    throw std::invalid_argument("the sizes are too large for int indices; lower --scale");
  return std::max(1, static_cast<int>(std::lround(size)));
}

}  // namespace

// Both keep to half the range of an int, so that a thread past the edge has an index too.
int Sizing::count(int on_cpu, int on_gpu, int exponent) const {
  return at_most((is_gpu ? on_gpu : on_cpu) * std::pow(scale, 1.0 / exponent), 1 << 30);
}

int Sizing::side(int on_cpu, int on_gpu, int exponent) const {
  return at_most(count(on_cpu, on_gpu, exponent), 1 << 15);
}

Array<float> random_floats(int count, std::uint64_t seed) {
  return Array(RandomData(seed).normal(count));
}

// These bits are a NaN as a float.
Array<int> unwritten(int count) { return Array(std::vector(count, -1)); }

std::string mismatch(const Expected& expected, const Bytes& output) {
  const std::size_t count = output.size() / sizeof(float);
  const auto element = [&]<class T>(std::size_t index, T value) {
    std::memcpy(&value, &output[index * sizeof value], sizeof value);
    return value;
  };

  for (std::size_t i = 0; i < count; ++i) {
    if (element(i, 0) == -1) return fmt::format("element {} was not written", i);
  }

  const std::vector<std::size_t> samples = RandomData(0).sample(count, expected.samples);
  auto allowed = static_cast<int>(expected.outliers * static_cast<double>(samples.size()));
  for (const std::size_t i : samples) {
    const double got = expected.is_integer ? static_cast<double>(element(i, 0)) : element(i, 0.F);
    const double wanted = expected.at(static_cast<int>(i));
    const bool is_close = std::abs(got - wanted) <= expected.tolerance * (1 + std::abs(wanted));
    if (!is_close && allowed-- == 0) return fmt::format("element {} is {}, not {}", i, got, wanted);
  }
  return {};
}

}  // namespace bench::kernels
