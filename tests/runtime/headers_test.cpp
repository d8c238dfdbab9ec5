// Compiled without the precompiled header, which has the tensors.
#include "kiln/runtime.hpp"

namespace kiln {
// This would clash with the class if the header above declared it.
enum class Tensor {};
}  // namespace kiln

#include <gtest/gtest.h>

#include <ranges>

namespace kiln::test {
namespace {

template <class View>
concept Dereferenceable = requires(View view) { view[0]; } || requires(View view) { *view; } ||
                          requires(View view) { view.data(); } || std::ranges::range<View>;
template <class View>
concept Fillable = requires(View view) { kiln::fill(view, 1); };

static_assert(Dereferenceable<std::span<int>> && !Dereferenceable<Span<int>>);
static_assert(!std::is_convertible_v<Span<int>, int*>);
static_assert(Fillable<Span<int>> && !Fillable<Span<const int>>);
static_assert(!Storable<std::vector<int>>);

TEST(RuntimeHeader, WorksWithoutTensors) {
  Vector<int> values(2, 7);
  values.push_back(8);
  EXPECT_EQ(values.to_vector(), (std::vector{7, 7, 8}));
}

}  // namespace
}  // namespace kiln::test
