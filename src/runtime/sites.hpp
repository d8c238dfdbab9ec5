#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "kiln/core/dtype.hpp"

namespace kiln::runtime {

/// A place in a kernel that can report.
struct Site {
  enum class Kind : std::uint8_t { index, slice, assertion, shared_memory, print };

  Kind kind;
  /// A format for `print`; otherwise the kernel, the line, and what is wrong there.
  std::string text;
  std::string array;
  std::vector<DType> printed;

  friend auto operator<=>(const Site&, const Site&) = default;
};

/// Numbers the sites from the result, which is never zero, for the life of the process.
std::uint32_t register_sites(const std::vector<Site>& sites);

/// Null if there is no such site.
const Site* find_site(std::uint64_t number);

/// Throws `InvalidArgument` unless the site's format suits its types.
std::string format_print(const Site& site, std::span<const std::uint32_t> words);

/// A fault is two u64: the site's number above an index, and above a size. Each is one store, so
/// threads that fail together cannot tear it.
inline constexpr int fault_value_bits = 40;
std::exception_ptr describe_fault(std::uint64_t index_word, std::uint64_t size_word);

}  // namespace kiln::runtime
