#pragma once

#include <cstddef>
#include <vector>

namespace bench {

/// The positions of some rows or columns of one matrix in a batch, one line after another.
inline std::vector<std::size_t> positions_of_lines(std::size_t matrix, std::size_t line_count,
                                                   std::size_t length, bool are_contiguous,
                                                   const std::vector<std::size_t>& lines) {
  const std::size_t first = matrix * line_count * length;
  std::vector<std::size_t> positions;
  positions.reserve(lines.size() * length);
  for (const std::size_t line : lines) {
    for (std::size_t i = 0; i < length; ++i) {
      positions.push_back(first + (are_contiguous ? line * length + i : i * line_count + line));
    }
  }
  return positions;
}

}  // namespace bench
