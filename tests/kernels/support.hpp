#pragma once

#include <cstddef>
#include <source_location>
#include <string>
#include <vector>

#include "support/checks.hpp"

namespace kiln::test {

using Ints = std::vector<int>;
using Floats = std::vector<float>;

/// `function(0)`, ..., `function(count - 1)`.
template <class T = int, class Function>
std::vector<T> tabulated(int count, Function function) {
  std::vector<T> values;
  values.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) values.push_back(static_cast<T>(function(i)));
  return values;
}

template <class T = int>
std::vector<T> counting(int count) {
  return tabulated<T>(count, [](int i) { return i; });
}

/// How a message names the line that is `offset` below the caller's.
inline std::string line_at(int offset,
                           std::source_location where = std::source_location::current()) {
  return std::string(where.file_name()) + ":" +
         std::to_string(static_cast<int>(where.line()) + offset) + ")";
}

/// The launches are accepted, and the next wait throws.
template <class Expected>
testing::AssertionResult reports(const std::function<void()>& launches, Words words) {
  launches();
  return throws<Expected>([] { synchronize(); }, words);
}

/// Launching a block of `body` throws.
template <class Expected = InvalidArgument>
testing::AssertionResult is_refused(const std::function<void(View<int>)>& body, Words words,
                                    const KernelOptions& options = {}) {
  Buffer<int> out(64);
  return throws<Expected>([&] { Kernel("misuse", body, options).launch(2, 64, out); }, words);
}

}  // namespace kiln::test
