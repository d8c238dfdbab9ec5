#include <random>

#include "support/checks.hpp"
#include "support/resources.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Ints = std::vector<int>;

TEST(Buffers, TakeEveryInitialisation) {
  EXPECT_EQ(Buffer<int>(3, -7).to_vector(), Ints(3, -7));
  EXPECT_EQ(Buffer<double>(3, 0.1).to_vector(), std::vector(3, 0.1));
  EXPECT_EQ(Buffer<bool>(3, true).to_vector(), std::vector(3, true));
  EXPECT_EQ(Buffer<int>(5, uninitialized).size(), 5U);
}

TEST(Buffers, AreEmptyOnceMovedFrom) {
  const Stream stream(default_device());
  Buffer<int> source(3, 1, stream);
  const Buffer<int> target(std::move(source));
  EXPECT_EQ(target.stream(), stream);
  EXPECT_EQ(target.to_vector(), Ints(3, 1));
  // NOLINTBEGIN(bugprone-use-after-move)
  EXPECT_TRUE(source.empty());
  EXPECT_EQ(source.to_vector(), Ints{});
  // NOLINTEND(bugprone-use-after-move)
}

TEST(Boxes, HoldOneValue) {
  EXPECT_EQ(Box<int>().get(), 0);
  EXPECT_EQ(Box<double>(0.1).get(), 0.1);
  Box<int> box(uninitialized);
  box.set(4);
  EXPECT_EQ(box.get(), 4);
  EXPECT_EQ(box.span().size(), 1U);
  EXPECT_EQ(box.device(), default_device());
}

TEST(Spans, Slice) {
  const Buffer<int> buffer(Ints{0, 1, 2, 3, 4});
  const Span<const int> all = buffer.span();

  EXPECT_EQ(runtime::to_vector(all.first(2)), (Ints{0, 1}));
  EXPECT_EQ(runtime::to_vector(all.last(2)), (Ints{3, 4}));
  EXPECT_EQ(runtime::to_vector(all.subspan(1).subspan(1, 2)), (Ints{2, 3}));
  EXPECT_EQ(all.subspan(2).size_bytes(), 3 * sizeof(int));
  EXPECT_TRUE(all.subspan(5).empty());
  EXPECT_TRUE(Span<int>().first(0).empty());
}

TEST(Spans, RefuseToReachOutside) {
  const Buffer<int> buffer(5);
  EXPECT_TRUE(throws([&] { return buffer.span().first(6); }, {"subspan", "6", "5"}));
  EXPECT_TRUE(throws([&] { return buffer.span().last(6); }, {"subspan", "6", "5"}));
  EXPECT_TRUE(throws([&] { return buffer.span().subspan(6); }, {"subspan", "6", "5"}));
}

TEST(Vectors, TakeEveryInitialisation) {
  EXPECT_TRUE(Vector<int>().empty());
  EXPECT_EQ(Vector<int>(3, 7).to_vector(), Ints(3, 7));
  EXPECT_EQ(Vector<int>(3).to_vector(), Ints(3, 0));
  EXPECT_EQ(Vector<int>(3, uninitialized).size(), 3U);
  EXPECT_EQ(Vector<int>(Ints{1, 2}).to_vector(), (Ints{1, 2}));
}

TEST(Vectors, GrowGeometrically) {
  Vector<int> values;
  Ints expected;
  int moves = 0;
  for (int i = 0; i < 1000; ++i) {
    const std::size_t capacity = values.capacity();
    values.push_back(i);
    expected.push_back(i);
    moves += values.capacity() != capacity ? 1 : 0;
  }
  EXPECT_EQ(values.to_vector(), expected);
  EXPECT_LE(moves, 11);
}

TEST(Vectors, KeepTheirSpansWithinTheCapacity) {
  Vector<int> values(2, 1);
  values.reserve(100);
  const Span<int> start = values.span();
  values.resize(100);
  fill(start, 5);
  values.resize(3);
  EXPECT_EQ(values.capacity(), 100U);
  values.shrink_to_fit();
  EXPECT_EQ(values.capacity(), 3U);
  EXPECT_EQ(values.to_vector(), (Ints{5, 5, 0}));
}

TEST(Vectors, AppendThemselves) {
  Vector<int> values(Ints{1, 2});
  values.append(values.span());
  values.reserve(10);
  values.append(values.span().subspan(1, 2));
  EXPECT_EQ(values.to_vector(), (Ints{1, 2, 1, 2, 2, 1}));
}

TEST(Vectors, AppendFromAnotherDevice) {
  const Buffer<int> on_cpu(Ints{2, 3}, Device("cpu"));
  Vector<int> values(1, 1);
  values.append(on_cpu.span());
  EXPECT_EQ(values.to_vector(), (Ints{1, 2, 3}));
}

TEST(Vectors, AreUsableOnceMovedFrom) {
  Vector<int> source(2, 1);
  Vector<int> target;
  target = std::move(source);
  source.push_back(9);  // NOLINT(bugprone-use-after-move)
  EXPECT_EQ(source.to_vector(), Ints{9});
  EXPECT_EQ(target.to_vector(), Ints(2, 1));
}

TEST(Vectors, AreUnchangedByAFailedGrowth) {
  Vector<int> values(Ints{1, 2, 3});
  const Ints many(4 * mebibyte);
  const MemoryHeadroom headroom(mebibyte);
  EXPECT_TRUE(throws<OutOfMemory>([&] { values.reserve(many.size()); }));
  EXPECT_TRUE(throws<OutOfMemory>([&] { values.resize(many.size(), 1); }));
  EXPECT_TRUE(throws<OutOfMemory>([&] { values.append(many); }));
  EXPECT_TRUE(throws<OutOfMemory>([&] { values.resize(SIZE_MAX); }));
  EXPECT_EQ(values.capacity(), 3U);
  EXPECT_EQ(values.to_vector(), (Ints{1, 2, 3}));
}

TEST(Vectors, BehaveLikeTheStandardOne) {
  std::mt19937 random(4);
  const auto below = [&](std::size_t bound) -> std::size_t { return random() % bound; };
  Vector<int> actual{Stream(default_device())};
  Ints expected;
  for (int step = 0; step < 1500; ++step) {
    const std::size_t count = below(step % 50 == 0 ? 40'000 : 200);
    const auto value = static_cast<int>(random());
    const std::size_t action = below(9);
    if (action == 0) {
      actual.push_back(value);
      expected.push_back(value);
    } else if (action == 1) {
      actual.resize(count);
      expected.resize(count);
    } else if (action == 2) {
      actual.resize(count, value);
      expected.resize(count, value);
    } else if (action == 3) {
      actual.append(Ints(count, value));
      expected.insert(expected.end(), count, value);
    } else if (action == 4) {
      const auto first = static_cast<std::ptrdiff_t>(below(expected.size() + 1));
      actual.append(actual.span().subspan(first));
      const Ints tail(expected.begin() + first, expected.end());
      expected.insert(expected.end(), tail.begin(), tail.end());
    } else if (action == 5) {
      actual.resize(expected.size() + count, uninitialized);
      fill(actual.span().last(count), value, actual.stream());
      expected.insert(expected.end(), count, value);
    } else if (action == 6) {
      actual.reserve(count);
      ASSERT_GE(actual.capacity(), count);
    } else if (action == 7) {
      actual.shrink_to_fit();
    } else {
      actual.clear();
      expected.clear();
    }
    ASSERT_EQ(actual.size(), expected.size()) << "step " << step;
    // Not every time, so that changes pile up on the stream.
    if (step % 4 == 0) {
      ASSERT_EQ(actual.to_vector(), expected) << "step " << step;
    }
  }
}

using ContainersOnStreams = TwoStreams;

TEST_F(ContainersOnStreams, AreReadyForAnyStreamOnceConstructed) {
  Buffer<int> result(100, second);
  { const Buffer<int> cached(100, first); }
  settle();
  Stall stall(first);
  const Buffer<int> values(100, 7, first);
  copy(values.span(), result.span(), second);
  EXPECT_TRUE(stall.holds_back([&] { second.synchronize(); }));
  EXPECT_EQ(result.to_vector(), Ints(100, 7));
}

TEST_F(ContainersOnStreams, GrowAfterAnotherStreamsWrites) {
  Vector<int> values(2, first);
  settle();
  Stall stall(second);
  fill(values.span(), 7, second);
  EXPECT_TRUE(stall.holds_back([&] {
    values.resize(3);
    first.synchronize();
  }));
  EXPECT_EQ(values.to_vector(), (Ints{7, 7, 0}));
}

TEST_F(ContainersOnStreams, AreReadAfterEveryStreamsWrites) {
  Box<int> box(1, first);
  settle();
  Stall stall(second);
  fill(box.span(), 2, second);
  EXPECT_TRUE(stall.holds_back([&] { EXPECT_EQ(box.get(), 2); }));
}

}  // namespace
}  // namespace kiln::test
