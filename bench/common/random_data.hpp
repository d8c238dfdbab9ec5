#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace bench {

/// Inputs drawn on the host by SplitMix64, which fills a gigabyte in well under a second.
class RandomData {
 public:
  explicit RandomData(std::uint64_t seed) : state_(seed) {}

  /// In `[0, limit)`.
  std::size_t below(std::size_t limit) { return next() % limit; }

  /// Near normal, as sums of four uniform numbers: never past 3.5 deviations from the mean.
  std::vector<float> normal(std::size_t count, double deviation = 1, double mean = 0) {
    constexpr int sum_mean = 2 * 0xffff;
    constexpr double sum_deviation = 37837.2;
    std::vector<float> values(count);
    for (float& value : values) {
      const std::uint64_t bits = next();
      int sum = -sum_mean;
      for (int shift = 0; shift < 64; shift += 16) sum += static_cast<int>(bits >> shift & 0xffff);
      value = static_cast<float>(sum * (deviation / sum_deviation) + mean);
    }
    return values;
  }

  /// At most `count` positions in `[0, limit)`, with both ends, where tiles are ragged.
  std::vector<std::size_t> sample(std::size_t limit, std::size_t count) {
    std::vector<std::size_t> positions;
    if (limit <= count) {
      positions.resize(limit);
      std::iota(positions.begin(), positions.end(), std::size_t{0});
    } else {
      positions = {0, limit - 1};
      while (positions.size() < count) positions.push_back(below(limit));
    }
    return positions;
  }

  /// 64 random bits.
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

 private:
  std::uint64_t state_;
};

}  // namespace bench
