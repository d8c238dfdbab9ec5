#include <numeric>

#include "support/checks.hpp"
#include "support/resources.hpp"

namespace kiln::test {
namespace {

using Ints = std::vector<int>;
using Bytes = Buffer<std::byte>;

static_assert(!std::is_copy_constructible_v<Buffer<int>>);
static_assert(std::is_convertible_v<Span<int>, Span<const int>>);
static_assert(!std::is_convertible_v<Span<const int>, Span<int>>);

Stream default_stream() { return Stream::default_for(default_device()); }

TEST(Buffers, StartAsZerosEvenInReusedMemory) {
  const Ints sevens(1001, 7);
  EXPECT_EQ(Buffer<int>(sevens).to_vector(), sevens);
  EXPECT_EQ(Buffer<int>(sevens.size()).to_vector(), Ints(sevens.size(), 0));
}

TEST(Buffers, MayBeEmpty) {
  Buffer<int> empty(0);
  copy(Ints{}, empty.span(), default_stream());
  EXPECT_EQ(empty.size(), 0U);
  EXPECT_EQ(empty.to_vector(), Ints{});
}

TEST(Buffers, HoldAnyTriviallyCopyableType) {
  using Pixel = std::array<unsigned char, 3>;
  const std::vector<Pixel> pixels{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
  Buffer<Pixel> buffer(pixels);
  kiln::copy(buffer.span().subspan(2, 1), buffer.span().subspan(1, 1), default_stream());
  EXPECT_EQ(buffer.to_vector(), (std::vector<Pixel>{pixels[0], pixels[2], pixels[2]}));
}

TEST(Buffers, MoveTheirMemory) {
  Buffer<int> source(Ints{1, 2, 3});
  Buffer<int> target(10);
  target = std::move(source);
  EXPECT_EQ(target.to_vector(), (Ints{1, 2, 3}));
}

TEST(Copies, TouchOnlyTheirSpans) {
  const Stream stream = default_stream();
  Buffer<int> buffer(8);
  copy(Ints{1, 2, 3}, buffer.span().subspan(1, 3), stream);
  copy(buffer.span().subspan(2, 2), buffer.span().subspan(4, 4).subspan(0, 2), stream);
  EXPECT_EQ(buffer.to_vector(), (Ints{0, 1, 2, 3, 2, 3, 0, 0}));
  Ints part(2);
  copy(buffer.span().subspan(3, 2), std::span(part), stream);
  EXPECT_EQ(part, (Ints{3, 2}));
}

TEST(Copies, RefuseMismatchedOrOverlappingSpans) {
  const Stream stream = default_stream();
  Buffer<int> buffer(8);
  const Span<int> all = buffer.span();
  Ints three(3);
  EXPECT_TRUE(throws([&] { copy(three, all, stream); }, {"copy"}));
  EXPECT_TRUE(throws([&] { copy(all, std::span(three), stream); }, {"copy"}));
  EXPECT_TRUE(throws([&] { copy(all.subspan(0, 2), all.subspan(4, 3), stream); }, {"copy"}));
  EXPECT_TRUE(throws([&] { copy(all.subspan(0, 4), all.subspan(3, 4), stream); }, {"copy"}));
  EXPECT_TRUE(throws([&] { return all.subspan(6, 3); }, {"subspan", "6", "8"}));
  EXPECT_TRUE(throws([&] { return all.subspan(2, SIZE_MAX); }, {"subspan"}));
}

/// A stream can be given enough work that the host gets far ahead of it.
class Streams : public testing::Test {
 protected:
  void stall(const Stream& stream) {
    for (int i = 0; i < 16; ++i) kiln::copy(source_.span(), target_.span(), stream);
  }
  void SetUp() override { synchronize(); }

  Stream first{default_device()};
  Stream second{default_device()};
  Ints all_ones = Ints(4096, 1);
  Buffer<int> stored_ones{all_ones};

 private:
  Bytes source_{32 * mebibyte};
  Bytes target_{32 * mebibyte};
};

TEST_F(Streams, AreDistinctExceptTheDefault) {
  EXPECT_EQ(first.device(), default_device());
  EXPECT_NE(first, second);
  EXPECT_EQ(default_stream(), default_stream());
}

TEST_F(Streams, CopyHostValuesBeforeReturning) {
  stall(first);
  Ints values = all_ones;
  const Buffer<int> buffer(values, first);
  std::iota(values.begin(), values.end(), 0);
  EXPECT_EQ(buffer.to_vector(), all_ones);
}

TEST_F(Streams, FinishTheirEventsWhenSynchronized) {
  stall(first);
  const Event earlier = first.record();
  const Event later = first.record();
  later.synchronize();
  EXPECT_TRUE(earlier.is_done());
  EXPECT_TRUE(later.is_done());

  stall(default_stream());
  const Event on_default = default_stream().record();
  synchronize();
  EXPECT_TRUE(on_default.is_done());
}

TEST_F(Streams, WaitForEachOthersEvents) {
  Buffer<int> relay(all_ones.size(), first);
  Buffer<int> result(all_ones.size(), second);
  stall(first);
  copy(stored_ones.span(), relay.span(), first);
  second.wait(first.record());
  copy(relay.span(), result.span(), second);
  EXPECT_EQ(result.to_vector(), all_ones);
}

TEST_F(Streams, FinishTheirWorkWhenDropped) {
  const Event done = [&] {
    const Stream temporary(default_device());
    stall(temporary);
    return temporary.record();
  }();
  done.synchronize();
  EXPECT_TRUE(done.is_done());
}

TEST_F(Streams, NeverShareABlockThatOneStillWrites) {
  const Ints twos(all_ones.size(), 2);
  for (const Stream& owner : {first, second}) {
    {
      Buffer<int> freed(all_ones.size(), owner);
      first.wait(owner.record());
      stall(first);
      copy(stored_ones.span(), freed.span(), first);
    }
    const Buffer<int> fresh(twos, second);
    first.synchronize();
    EXPECT_EQ(fresh.to_vector(), twos);
  }
}

constexpr std::size_t block_bytes = 16 * mebibyte;

TEST(Pool, CountsLiveAndCachedBytes) {
  const std::size_t empty_pool = trimmed_pool_bytes();
  const std::size_t idle = memory_stats().in_use;
  {
    const Bytes buffer(block_bytes);
    EXPECT_GE(memory_stats().in_use, idle + block_bytes);
    EXPECT_LT(memory_stats().in_use, idle + 2 * block_bytes);
  }
  synchronize();
  EXPECT_EQ(memory_stats().in_use, idle);
  EXPECT_GE(memory_stats().cached, block_bytes);
  EXPECT_GE(memory_stats().peak, idle + block_bytes);
  EXPECT_EQ(trimmed_pool_bytes(), empty_pool);
}

TEST(Pool, ReusesFreedBlocks) {
  const std::size_t empty_pool = trimmed_pool_bytes();
  for (int i = 0; i < 10; ++i) const Bytes buffer(block_bytes);
  EXPECT_LT(pool_bytes(), empty_pool + 2 * block_bytes);
}

TEST(Pool, KeepsToItsLimit) {
  const MemoryHeadroom headroom(block_bytes * 3 / 2);
  const Bytes fits(block_bytes);
  const std::size_t in_use = memory_stats().in_use;
  EXPECT_TRUE(throws<OutOfMemory>([] { return Bytes(block_bytes); }));
  EXPECT_EQ(memory_stats().in_use, in_use);
}

TEST(Pool, GivesUpCachedBlocksBeforeFailing) {
  const MemoryHeadroom headroom(block_bytes * 5 / 2);
  EXPECT_NO_THROW(Bytes{block_bytes});
  EXPECT_NO_THROW(Bytes{2 * block_bytes});
}

TEST(Pool, RefusesImpossibleSizes) {
  EXPECT_TRUE(throws<OutOfMemory>([] { return Bytes(std::size_t{1} << 60); }));
  // The size in bytes wraps around to 8.
  EXPECT_TRUE(throws<Error>([] { return Buffer<double>(SIZE_MAX / 8 + 2); }));
}

}  // namespace
}  // namespace kiln::test
