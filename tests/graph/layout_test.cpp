#include <algorithm>
#include <random>

#include "kernels/layout.hpp"
#include "support/checks.hpp"

namespace kiln::test {
namespace {

using kernels::Layout;
using kernels::Size;
using kernels::SizeProgram;
using kernels::Sizes;

/// The element that `layout` gives for a row-major position in `shape`.
std::int64_t element_at(const Layout& layout, const Sizes& shape, std::int64_t position) {
  std::int64_t element = layout.offset.estimate();
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis].estimate()) {
    element += position % shape[axis].estimate() * layout.strides[axis].estimate();
  }
  return element;
}

TEST(Layouts, ComposeToWhatBothDoInTurn) {
  std::mt19937 engine(1);
  const auto draw = [&](int count, int low, int high) {
    Sizes sizes(count);
    for (Size& size : sizes) size = std::uniform_int_distribution(low, high)(engine);
    return sizes;
  };
  int composed = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const Sizes domain = draw(2, 1, 3);
    const Sizes shape = draw(3, 1, 4);
    const Layout outer{draw(2, -6, 6), draw(1, 0, 20)[0]};
    const Layout inner{draw(3, -2, 4), 9};
    std::vector<std::int64_t> positions(product(domain).estimate());
    for (int point = 0; point < std::ssize(positions); ++point)
      positions[point] = element_at(outer, domain, point);
    if (std::ranges::min(positions) < 0 || std::ranges::max(positions) >= product(shape).estimate())
      continue;
    const std::optional<Layout> both = compose(domain, outer, shape, inner);
    if (!both) continue;
    ++composed;
    for (int point = 0; point < std::ssize(positions); ++point) {
      ASSERT_EQ(element_at(*both, domain, point), element_at(inner, shape, positions[point]))
          << "trial " << trial;
    }
  }
  EXPECT_GT(composed, 1000);
}

TEST(SizePrograms, HoldOnlyWhereEveryComparisonComesOutTheSame) {
  SizeProgram program;
  int slot = 0;
  {
    const SizeProgram::Recording recording(program);
    const Size length = SizeProgram::input(0, 40);
    ASSERT_TRUE(length % 4 == 0 && length < 100);
    slot = SizeProgram::slot_of(length / 4 + 1);
  }
  std::vector<std::int64_t> slots;
  ASSERT_TRUE(program.run(std::vector<std::int64_t>{96}, slots));
  EXPECT_EQ(slots[slot], 25);
  EXPECT_FALSE(program.run(std::vector<std::int64_t>{41}, slots));
  EXPECT_FALSE(program.run(std::vector<std::int64_t>{100}, slots));
}

}  // namespace
}  // namespace kiln::test
