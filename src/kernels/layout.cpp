#include "kernels/layout.hpp"

namespace kiln::kernels {
namespace {

/// Adjacent axes that a layout walks with one stride.
struct Run {
  Size length;
  Size stride;
};

/// Innermost first.
std::vector<Run> runs_of(const Sizes& shape, const Layout& layout) {
  std::vector<Run> runs;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis].is_literal(1)) continue;
    if (!runs.empty() && layout.strides[axis] == runs.back().stride * runs.back().length) {
      runs.back().length = runs.back().length * shape[axis];
    } else {
      runs.push_back({shape[axis], layout.strides[axis]});
    }
  }
  return runs;
}

/// Splits a row-major position into one coordinate for each run.
Sizes coordinates_of(Size position, const std::vector<Run>& runs) {
  Sizes coordinates;
  for (const Run& run : runs) {
    const Size coordinate = &run == &runs.back() ? position : position % run.length;
    coordinates.push_back(coordinate);
    position = position / run.length;
  }
  return coordinates;
}

}  // namespace

Layout dense_layout(const Sizes& shape, unsigned skipped) {
  Layout layout{Sizes(shape.size())};
  Size stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if ((skipped >> axis & 1U) != 0 || shape[axis].is_literal(1)) continue;
    layout.strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return layout;
}

bool same_elements(const Layout& a, const Layout& b, const Sizes& domain) {
  for (std::size_t axis = 0; axis < domain.size(); ++axis) {
    if (!domain[axis].is_literal(1) && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.offset == b.offset;
}

bool repeats_elements(const Layout& layout, const Sizes& domain) {
  for (std::size_t axis = 0; axis < domain.size(); ++axis) {
    if (!domain[axis].is_literal(1) && layout.strides[axis] == 0) return true;
  }
  return false;
}

std::optional<Layout> compose(const Sizes& domain, const Layout& outer, const Sizes& shape,
                              const Layout& inner) {
  const std::vector<Run> runs = runs_of(shape, inner);
  Layout result{Sizes(domain.size()), inner.offset};
  if (runs.size() <= 1) {
    const Size scale = runs.empty() ? 0 : runs[0].stride;
    for (std::size_t axis = 0; axis < domain.size(); ++axis)
      result.strides[axis] = outer.strides[axis] * scale;
    result.offset = result.offset + outer.offset * scale;
    return result;
  }

  // The result is linear as long as no coordinate ever carries into the next run.
  Sizes lowest = coordinates_of(outer.offset, runs);
  Sizes highest = lowest;
  for (std::size_t r = 0; r < runs.size(); ++r)
    result.offset = result.offset + lowest[r] * runs[r].stride;
  for (std::size_t axis = 0; axis < domain.size(); ++axis) {
    if (domain[axis].is_literal(1) || outer.strides[axis] == 0) continue;
    const Size sign = outer.strides[axis] < 0 ? -1 : 1;
    const Sizes steps = coordinates_of(outer.strides[axis] * sign, runs);
    Sizes& reach = sign.is_literal(1) ? highest : lowest;
    for (std::size_t r = 0; r < runs.size(); ++r) {
      result.strides[axis] = result.strides[axis] + sign * steps[r] * runs[r].stride;
      reach[r] = reach[r] + sign * steps[r] * (domain[axis] - 1);
    }
  }
  for (std::size_t r = 0; r < runs.size(); ++r) {
    if (lowest[r] < 0 || highest[r] >= runs[r].length) return std::nullopt;
  }
  return result;
}

}  // namespace kiln::kernels
