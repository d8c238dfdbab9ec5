#include "kiln/core/shape.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ostream>
#include <span>

#include "kiln/core/error.hpp"

namespace kiln {

std::string Shape::str() const { return fmt::format("{}", std::span(begin(), end())); }

void Shape::throw_no_such_axis(int axis) const {
  throw InvalidArgument(fmt::format("shape {} has no axis {}", str(), axis));
}

void Shape::throw_too_many_axes() {
  throw InvalidArgument(
      fmt::format("a tensor has at most {} axes; merge some with reshape", max_rank));
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << shape.str(); }

Shape Axes::resolve(const char* operation, int rank) const {
  Shape resolved;
  for (int axis = 0; all_ && axis < rank; ++axis) resolved.push_back(axis);
  for (const std::int64_t given : list_) {
    if (given < -rank || given >= rank) {
      throw InvalidArgument(fmt::format("{}: axis {} is out of range for a tensor of {} axes",
                                        operation, given, rank));
    }
    const std::int64_t axis = given < 0 ? given + rank : given;
    if (std::ranges::find(resolved, axis) != resolved.end()) {
      throw InvalidArgument(
          fmt::format("{}: axis {} appears twice in {}", operation, axis, list_.str()));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

}  // namespace kiln
