#include <algorithm>
#include <array>
#include <numeric>

#include "support/checks.hpp"
#include "support/resources.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Ints = std::vector<int>;

Ints counting(std::size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

/// Values whose bytes repeat with each period that drivers have, and with none.
template <std::size_t size>
void expect_exact_fills(MemoryKind kind) {
  using Value = std::array<unsigned char, size>;
  for (const std::size_t period : {1, 2, 4, 251}) {
    Value value{};
    for (std::size_t i = 0; i < size; ++i) value[i] = 1 + i % period;
    for (const std::size_t count : {std::size_t{0}, std::size_t{1}, 70'001 / size}) {
      for (const std::size_t first : {0, 1, 3}) {
        Buffer<Value> buffer(first + count + 1, kind);
        kiln::fill(buffer.span().subspan(first, count), value);
        std::vector<Value> expected(buffer.size());
        std::fill_n(&expected[first], count, value);
        ASSERT_TRUE(buffer.to_vector() == expected)
            << count << " of " << size << " bytes from " << first << ", period " << period;
      }
    }
  }
}

TEST(Fills, TouchOnlyTheirSpansWhateverTheElement) {
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned}) {
    expect_exact_fills<1>(kind);
    expect_exact_fills<2>(kind);
    expect_exact_fills<3>(kind);
    expect_exact_fills<4>(kind);
    expect_exact_fills<6>(kind);
    expect_exact_fills<12>(kind);
    expect_exact_fills<20'001>(kind);
  }
}

/// Each kind of memory of the device under test and of the CPU.
std::vector<Placement> placements() {
  std::vector<Placement> all;
  for (const Device device : {default_device(), Device("cpu")}) {
    const Stream stream(device);
    all.emplace_back(stream);
    all.emplace_back(stream, MemoryKind::pinned);
    if (device.info().has_unified_memory) all.emplace_back(stream, MemoryKind::unified);
  }
  return all;
}

std::string name_of(const Placement& placement) {
  return placement.stream.device().id() + " kind " +
         std::to_string(static_cast<int>(placement.kind));
}

TEST(Copies, GoBetweenTheHostAndEveryPlacement) {
  for (const Placement& placement : placements()) {
    for (const std::size_t count : {1, 100'003}) {
      SCOPED_TRACE(name_of(placement));
      const Ints values = counting(count);
      Buffer<int> buffer(2 * count, placement);
      copy(values, buffer.span().first(count));
      copy(values, buffer.span().last(count), placement.stream);
      Ints blocking(count);
      Ints queued(count);
      copy(buffer.span().last(count), std::span(blocking));
      copy(buffer.span().first(count), std::span(queued), placement.stream);
      EXPECT_EQ(blocking, values);
      EXPECT_EQ(queued, values);
    }
  }
}

TEST(Copies, GoBetweenAnyTwoPlacements) {
  const Ints values = counting(20'001);
  Ints expected(values.size() + 2);
  std::copy(values.begin() + 1, values.end(), expected.begin() + 2);
  const std::vector<Placement> all = placements();
  for (const Placement& from : all) {
    for (const Placement& to : all) {
      for (const Stream* stream : {&from.stream, &to.stream, static_cast<const Stream*>(nullptr)}) {
        const Buffer<int> source(values, from);
        Buffer<int> target(expected.size(), to);
        const Span<int> part = target.span().subspan(2, values.size() - 1);
        stream != nullptr ? copy(source.span().subspan(1), part, *stream)
                          : copy(source.span().subspan(1), part);
        ASSERT_EQ(target.to_vector(), expected) << name_of(from) << " to " << name_of(to);
      }
    }
  }
}

TEST(Copies, RefuseAStreamOfNeitherDevice) {
  if (runs_on("cpu")) GTEST_SKIP() << "needs a device besides the CPU";
  Buffer<int> buffer(2);
  const Span<int> all = buffer.span();
  const Stream other{Device("cpu")};
  EXPECT_TRUE(throws([&] { copy(all.first(1), all.last(1), other); }, {"copy", "cpu"}));
  EXPECT_TRUE(throws([&] { copy(Ints(2), all, other); }, {"copy", "cpu"}));
  EXPECT_TRUE(throws([&] { fill(all, 1, other); }, {"fill", "cpu"}));
}

using CopiesOnStreams = TwoStreams;

TEST_F(CopiesOnStreams, BlockingOnesComeAfterAllWorkOnTheirSpans) {
  for (const Device device : {default_device(), Device("cpu")}) {
    Buffer<int> source(100, first);
    Buffer<int> target(100, device);
    settle();
    Stall stall(second);
    fill(source.span(), 7, second);
    EXPECT_TRUE(stall.holds_back([&] { copy(source.span(), target.span()); }));
    EXPECT_EQ(target.to_vector(), Ints(100, 7));
  }
}

TEST_F(CopiesOnStreams, ABlockingWriteComesAfterQueuedReads) {
  Buffer<int> source(100, 1, first);
  Buffer<int> target(100, first);
  settle();
  Stall stall(second);
  copy(source.span(), target.span(), second);
  EXPECT_TRUE(stall.holds_back([&] { fill(source.span(), 2); }));
  EXPECT_EQ(target.to_vector(), Ints(100, 1));
}

TEST_F(CopiesOnStreams, PinnedOnesDoNotMakeTheHostWait) {
  const Ints values = counting(100'000);
  const Buffer<int> out(values, {first, MemoryKind::pinned});
  Buffer<int> on_device(values.size(), first);
  Buffer<int> back(values.size(), Placement(first, MemoryKind::pinned));
  settle();
  Stall stall(first);
  copy(out.span(), on_device.span(), first);
  copy(on_device.span(), back.span(), first);
  EXPECT_TRUE(
      stall.holds_back([&] { EXPECT_TRUE(std::ranges::equal(back.span().on_host(), values)); }));
}

TEST_F(CopiesOnStreams, ReadEvenPinnedHostValuesBeforeReturning) {
  std::vector<int, PinnedAllocator<int>> values(100, 1);
  Buffer<int> buffer(values.size(), first);
  settle();
  Stall(first).holds_back([&] {
    kiln::copy(values, buffer.span(), first);
    std::ranges::fill(values, 2);
  });
  EXPECT_EQ(buffer.to_vector(), Ints(100, 1));
}

}  // namespace
}  // namespace kiln::test
