#pragma once

#include <cstdint>
#include <random>

#include "support/array.hpp"

namespace kiln::test {

/// Test data that is the same on every run. The standard's distributions are avoided because they
/// differ between libraries.
class Samples {
 public:
  explicit Samples(std::uint64_t seed = 0) : engine_(seed) {}

  /// In `[0, count)`.
  template <Integer T>
  T below(T count) {
    return static_cast<T>(engine_() % static_cast<std::uint64_t>(count));
  }

  bool one_in(int count) { return below(count) == 0; }

  /// Values that f32 holds exactly.
  host::Array uniform(const Shape& shape, double low = -1, double high = 1) {
    return host::tabulate(shape, [&](const host::Index&) {
      const double fraction = static_cast<double>(engine_() >> 11) * 0x1p-53;
      return static_cast<float>(low + (high - low) * fraction);
    });
  }

  /// In `[low, high]`. Sums and products of small integers are exact in any order, so tests of
  /// indexing and scheduling can demand equality.
  host::Array integers(const Shape& shape, std::int64_t low = -3, std::int64_t high = 3) {
    return host::tabulate(shape, [&](const host::Index&) {
      return static_cast<double>(low + below(high - low + 1));
    });
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace kiln::test
