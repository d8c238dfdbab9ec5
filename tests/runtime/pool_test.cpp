#include <cmath>
#include <optional>
#include <random>

#include "support/checks.hpp"
#include "support/counting_source.hpp"
#include "support/resources.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Ints = std::vector<int>;
using Bytes = Buffer<std::byte>;

constexpr std::size_t block_bytes = 8 * mebibyte;

TEST(Pool, ReportsTheDevicesMemory) {
  const MemoryStats memory = memory_stats();
  EXPECT_EQ(memory.total, default_device().info().memory_bytes);
  EXPECT_GT(memory.free, 0U);
  EXPECT_LE(memory.free, memory.total);
}

TEST(Pool, ResetsItsPeak) {
  { const Bytes buffer(block_bytes, uninitialized); }
  reset_peak_memory();
  const std::size_t idle = memory_stats().in_use;
  EXPECT_EQ(memory_stats().peak, idle);
  { const Bytes buffer(4096, uninitialized); }
  EXPECT_EQ(memory_stats().peak, idle + 4096);
}

TEST(Pool, ShedsItsCacheForALowerLimit) {
  const std::size_t empty_pool = trimmed_pool_bytes();
  { const Bytes buffer(block_bytes); }
  set_memory_limit(empty_pool);
  EXPECT_EQ(pool_bytes(), empty_pool);
  EXPECT_TRUE(throws<OutOfMemory>([] { return Bytes(block_bytes); },
                                  {default_device().id(), std::to_string(block_bytes), "limit"}));
  set_memory_limit(no_memory_limit);
  EXPECT_EQ(Buffer<int>(2, 1).to_vector(), Ints(2, 1));
}

/// The most that the pool holds, over its peak in use, while `live` buffers are replaced at random.
double overhead_of_mixed_sizes(unsigned seed, std::size_t live, double most_bytes) {
  const std::size_t others = trimmed_pool_bytes() - memory_stats().in_use;
  reset_peak_memory();
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> exponent(8, std::log2(most_bytes));
  std::vector<std::optional<Bytes>> buffers(live);
  std::size_t most_held = 0;
  for (int step = 0; step < 20'000; ++step) {
    std::optional<Bytes>& buffer = buffers[random() % live];
    buffer.reset();
    buffer.emplace(static_cast<std::size_t>(std::exp2(exponent(random))), uninitialized);
    most_held = std::max(most_held, pool_bytes() - others);
  }
  return static_cast<double>(most_held) / static_cast<double>(memory_stats().peak);
}

TEST(LongPool, HoldsLittleMoreThanItsPeakOverMixedSizes) {
  EXPECT_LE(overhead_of_mixed_sizes(1, 1000, mebibyte), 1.25);
  EXPECT_LE(overhead_of_mixed_sizes(2, 200, 16 * mebibyte), 1.25);
  EXPECT_LE(overhead_of_mixed_sizes(3, 30, 64 * mebibyte), 1.25);
}

using PoolOnStreams = TwoStreams;

TEST_F(PoolOnStreams, GivesAStreamItsOwnBlockAtOnce) {
  trim_memory();
  { const Bytes cached(block_bytes, first); }
  const std::size_t held = pool_bytes();
  const Stall stall(first);
  for (int i = 0; i < 3; ++i) const Bytes buffer(block_bytes, first);
  EXPECT_EQ(pool_bytes(), held);
}

TEST_F(PoolOnStreams, GivesABlockToAnotherStreamOnceItsWorkIsDone) {
  trim_memory();
  { const Bytes cached(block_bytes, first); }
  first.synchronize();
  const std::size_t held = pool_bytes();
  const Bytes buffer(block_bytes, second);
  EXPECT_EQ(pool_bytes(), held);
}

TEST_F(PoolOnStreams, KeepsABlockThatWasFreedOnAStalledStream) {
  for (const Stream& owner : {first, second}) {
    std::optional<Buffer<int>> freed(std::in_place, 1000, owner);
    { const Buffer<int> spare(1000, second); }
    settle();
    Stall stall(first);
    fill(freed->span(), 1, first);
    freed.reset();
    const Buffer<int> fresh(1000, 2, second);
    second.synchronize();
    stall.release();
    first.synchronize();
    EXPECT_EQ(fresh.to_vector(), Ints(1000, 2));
  }
}

TEST_F(PoolOnStreams, KeepsABlockThatADroppedStreamStillWrites) {
  std::optional<Buffer<int>> freed(std::in_place, 1000, second);
  { const Buffer<int> spare(1000, second); }
  settle();
  Stall stall(first);
  const Event written = [&] {
    const Stream dropped(default_device());
    dropped.wait(first.record());
    fill(freed->span(), 1, dropped);
    return dropped.record();
  }();
  freed.reset();
  const Buffer<int> fresh(1000, 2, second);
  stall.holds_back([&] { second.synchronize(); });
  written.synchronize();
  EXPECT_EQ(fresh.to_vector(), Ints(1000, 2));
}

TEST_F(PoolOnStreams, WaitsForAnotherStreamsBlockBeforeFailing) {
  const MemoryHeadroom headroom(block_bytes * 3 / 2);
  std::optional<Bytes> freed(std::in_place, block_bytes, first);
  Stall stall(first);
  freed.reset();
  EXPECT_TRUE(stall.holds_back([&] { EXPECT_EQ(Bytes(block_bytes, second).size(), block_bytes); }));
}

TEST_F(PoolOnStreams, TrimsAfterTheLastUses) {
  const std::size_t empty_pool = trimmed_pool_bytes();
  std::optional<Bytes> freed(std::in_place, block_bytes, first);
  Stall stall(first);
  fill(freed->span(), std::byte{1}, first);
  freed.reset();
  EXPECT_TRUE(stall.holds_back([] { trim_memory(); }));
  EXPECT_EQ(pool_bytes(), empty_pool);
}

class Sources : public TwoStreams {
 protected:
  std::shared_ptr<CountingSource> source = std::make_shared<CountingSource>();
};

TEST_F(Sources, FeedThePoolAndGetEverythingBack) {
  std::optional<Bytes> survivor;
  {
    const SourceScope scope(source);
    for (int i = 0; i < 3; ++i) survivor.emplace(block_bytes);
    EXPECT_EQ(source->allocations, 1);
  }
  EXPECT_EQ(source->live_bytes, block_bytes);
  survivor.reset();
  trim_memory();
  EXPECT_EQ(source->live_bytes, 0U);
  EXPECT_EQ(source.use_count(), 1);
}

TEST_F(Sources, AreAskedAgainAfterTrimming) {
  const SourceScope scope(source);
  source->refuses = [self = source.get()] { return self->live_bytes > 0; };
  { const Bytes cached(block_bytes); }
  const Bytes larger(block_bytes * 5 / 4);
  EXPECT_EQ(source->allocations, 2);
  EXPECT_TRUE(throws<OutOfMemory>([] { return Bytes(block_bytes); }));
}

TEST_F(Sources, MayThrow) {
  const SourceScope scope(source);
  const std::size_t held = pool_bytes();
  source->refuses = []() -> bool { throw std::bad_alloc(); };
  EXPECT_THROW(Bytes{block_bytes}, std::bad_alloc);
  EXPECT_THROW(Bytes(1, {first, source}), std::bad_alloc);
  EXPECT_EQ(pool_bytes(), held);
}

TEST_F(Sources, FeedOneContainer) {
  const std::size_t in_use = memory_stats().in_use;
  {
    Vector<int> values(2, 1, {first, source});
    values.resize(3, 2);
    EXPECT_EQ(values.to_vector(), (Ints{1, 1, 2}));
    EXPECT_EQ(source->allocations, 2);
    EXPECT_EQ(memory_stats().in_use, in_use);
    source->refuses = [] { return true; };
    EXPECT_TRUE(throws<OutOfMemory>([&] { values.reserve(100); }, {"MemorySource", "400"}));
  }
  trim_memory();
  EXPECT_EQ(source->live_bytes, 0U);
}

TEST_F(Sources, GetMemoryBackOnlyAfterItsWork) {
  std::optional<Buffer<int>> buffer(std::in_place, 100, Placement(second, source));
  settle();
  Stall stall(first);
  fill(buffer->span(), 1, first);
  buffer.reset();
  second.synchronize();
  EXPECT_EQ(source->live_bytes, 400U);
  stall.release();
  first.synchronize();
  EXPECT_EQ(source->live_bytes, 0U);
}

TEST_F(Sources, AreNotAskedForASizeThatOverflowed) {
  EXPECT_TRUE(throws<OutOfMemory>([&] { return Buffer<int>(SIZE_MAX / 2, {first, source}); }));
  EXPECT_EQ(source->refusals, 0);
}

TEST_F(Sources, MustExistAndAlignTheirPointers) {
  EXPECT_TRUE(throws([] { set_memory_source(nullptr); }, {"set_memory_source", "null"}));
  struct Crooked final : MemorySource {
    void* allocate(std::size_t /*bytes*/) override { return &bytes[1]; }
    void deallocate(void* /*memory*/, std::size_t /*bytes*/) noexcept override { ++returned; }
    alignas(2) std::array<char, 8> bytes{};
    int returned = 0;
  };
  const auto crooked = std::make_shared<Crooked>();
  EXPECT_TRUE(throws([&] { return Bytes(1, {Stream(Device("cpu")), crooked}); }, {"aligned"}));
  EXPECT_EQ(crooked->returned, 1);
}

}  // namespace
}  // namespace kiln::test
