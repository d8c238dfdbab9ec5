#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// 128 bits of XXH3: wide enough to stand for its content.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  std::string hex() const;
  friend auto operator<=>(const Digest&, const Digest&) = default;
};

Digest digest(std::string_view bytes);

}  // namespace kiln
