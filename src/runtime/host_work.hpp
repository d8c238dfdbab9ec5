#pragma once

#include <algorithm>
#include <cstring>

#include "kiln/core/error.hpp"
#include "runtime/backend.hpp"

// Parts of a queue's work that a back end does on a host thread.
namespace kiln::runtime {

/// As `Queue::fill`.
inline void fill_on_host(std::byte* to, std::size_t bytes, std::uint32_t pattern,
                         int pattern_bytes) {
  if (pattern_bytes == 1) {
    std::memset(to, static_cast<int>(pattern), bytes);
    return;
  }
  // Doubles up to a length that stays in the cache, and then repeats that.
  constexpr std::size_t longest = 16 << 10;
  std::memcpy(to, &pattern, pattern_bytes);
  for (std::size_t done = pattern_bytes; done < bytes; done += std::min(done, longest))
    std::memcpy(to + done, to, std::min({done, longest, bytes - done}));
}

/// If the marker's device has failed, its own callers are told.
inline void await_quietly(Marker& marker) noexcept {
  try {
    marker.synchronize();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace kiln::runtime
