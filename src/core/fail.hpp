#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "kiln/core/dtype.hpp"
#include "kiln/core/error.hpp"
#include "kiln/core/shape.hpp"

template <>
struct fmt::formatter<kiln::DType> : fmt::formatter<fmt::string_view> {
  auto format(kiln::DType type, format_context& context) const {
    return formatter<fmt::string_view>::format(kiln::name_of(type), context);
  }
};

template <>
struct fmt::formatter<kiln::Shape> : fmt::formatter<fmt::string_view> {
  auto format(const kiln::Shape& shape, format_context& context) const {
    return formatter<fmt::string_view>::format(shape.str(), context);
  }
};

namespace kiln {

template <class Exception = InvalidArgument, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<Args...> message,
                                                 Args&&... args) {
  throw Exception(fmt::format(message, std::forward<Args>(args)...));
}

/// For what only a bug in Kiln can break.
template <class... Args>
void expect(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) {
    fail<InternalError>("internal error, please report it: {}",
                        fmt::format(message, std::forward<Args>(args)...));
  }
}

}  // namespace kiln
