#pragma once

#include <optional>
#include <vector>

#include "kernels/size.hpp"

namespace kiln::kernels {

using Sizes = std::vector<Size>;

/// Maps a point of some domain to an element: `offset + sum(coordinate * stride)`.
struct Layout {
  Sizes strides;
  Size offset;
};

/// Row-major over the axes whose bit in `skipped` is clear, and constant along the others.
Layout dense_layout(const Sizes& shape, unsigned skipped = 0);

/// Whether both give the same element at every point of `domain`.
bool same_elements(const Layout& a, const Layout& b, const Sizes& domain);

/// Whether some element is reached from several points of `domain`.
bool repeats_elements(const Layout& layout, const Sizes& domain);

/// `outer` takes `domain` to row-major positions in `shape`, and `inner` takes `shape` to elements.
/// Returns the layout that does both, if strides can.
std::optional<Layout> compose(const Sizes& domain, const Layout& outer, const Sizes& shape,
                              const Layout& inner);

}  // namespace kiln::kernels
