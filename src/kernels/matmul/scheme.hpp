#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "kernels/evaluator.hpp"

// How an f32 product runs is decided on the device, from what splitting its factors found.
namespace kiln::kernels {

enum class Scheme : std::uint8_t {
  /// Each line is scaled by a power of two and cut into two f16 pieces, which keep 23 bits of the
  /// elements within 2^27 of its largest. Three products.
  two_f16,
  /// Three bf16 pieces, which are exact. Six products.
  three_bf16,
  fma,
};

/// A line's largest element is scaled to `[2^14, 2^15)`, and the second f16 piece by this much
/// more.
inline constexpr int scaled_exponent = 14;
inline constexpr float second_piece_scale = 0x1p11F;

/// The pieces of A and B whose products correct that of their first pieces.
using Corrections = std::span<const std::pair<int, int>>;
Corrections corrections(Scheme scheme);
int pieces_in(Corrections corrections);

/// One f32 about a whole factor.
enum class Finding : std::uint8_t {
  largest,         ///< NaN if any element is.
  smallest,        ///< Of those that are not zero.
  has_fractions,   ///< The largest element of some line is not an integer.
  loses_bits,      ///< An element is too small beside its line's largest for the f16 pieces.
  fewest_leading,  ///< In any line that is not all zeros. A leading element is within 2^12 of the
                   ///< largest.
  total_leading,
};

struct Evidence {
  static constexpr int findings = 6;
  static constexpr int probes = 32;

  struct Factor {
    std::array<BufferId, findings> buffers;
    Size lines;
  };

  std::array<Factor, 2> factors;
  Size depth;
  /// The sum over `probes` sums of their size beside what random signs would give, each capped
  /// at 1.
  BufferId growth;

  /// Adds the findings to what `fusion` reads, and returns the first of their terms.
  int attach(Fusion& fusion) const;
  /// The `Scheme`, as an i32 that all threads agree on.
  lang::Value decide(const Frame& frame, int first_term) const;
};

/// `stage`, doing nothing unless the data calls for `scheme`.
Stage only_for(Scheme scheme, const Evidence& evidence, Stage stage, const ir::Target& target);

}  // namespace kiln::kernels
