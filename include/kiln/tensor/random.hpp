#pragma once

#include <cstdint>
#include <vector>

#include "kiln/tensor/tensor.hpp"

// Counter-based (Threefry-2x32): a key and a shape give the same bits on every device and every
// call. Use a key once, and `split` or `fold_in` it for more.
namespace kiln::random {

struct Key {
  std::uint64_t bits = 0;
  friend bool operator==(Key a, Key b) = default;
};

Key key(std::uint64_t seed);
std::vector<Key> split(Key key, int count = 2);
/// A new key for each value of `data`, such as a step number.
Key fold_in(Key key, std::uint64_t data);

/// In `[0, 1)`.
Tensor uniform(Key key, const Shape& shape, DType type = DType::f32,
               Device device = default_device());
/// Mean 0, variance 1.
Tensor normal(Key key, const Shape& shape, DType type = DType::f32,
              Device device = default_device());
/// i64 in `[low, high)`, with a bias of at most `(high - low) / 2^64`.
Tensor randint(Key key, const Shape& shape, std::int64_t low, std::int64_t high,
               Device device = default_device());
/// Draws an i64 position along `axis` with the probabilities `softmax(logits, axis)`.
Tensor categorical(Key key, const Tensor& logits, int axis = -1);

}  // namespace kiln::random
