#include <atomic>
#include <numeric>
#include <thread>

#include "support/checks.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Ints = std::vector<int>;
using Asynchrony = TwoStreams;
using Callbacks = TwoStreams;
using Scopes = TwoStreams;

TEST_F(Asynchrony, WorkIsQueuedAndRunsInOrder) {
  for (const Stream& stream : {first, current_stream()}) {
    Buffer<int> source(100, stream);
    Buffer<int> target(100, stream);
    Stall stall(stream);
    fill(source.span(), 1, stream);
    copy(source.span(), target.span(), stream);
    fill(source.span(), 2, stream);
    const Event done = stream.record();
    EXPECT_FALSE(done.is_done());
    EXPECT_TRUE(stall.holds_back([&] { done.synchronize(); }));
    EXPECT_EQ(target.to_vector(), Ints(100, 1));
  }
}

TEST_F(Asynchrony, AStalledStreamHoldsUpNoOther) {
  Buffer<int> buffer(100, second);
  settle();
  const Stall stall(first);
  const Event stalled = first.record();
  fill(buffer.span(), 1, second);
  EXPECT_EQ(buffer.to_vector(), Ints(100, 1));
  synchronize();
  EXPECT_FALSE(stalled.is_done());
}

TEST_F(Asynchrony, AWaitHoldsBackTheStreamAndNotTheHost) {
  Stall stall(first);
  second.wait(first.record());
  const Event after = second.record();
  EXPECT_FALSE(after.is_done());
  EXPECT_TRUE(stall.holds_back([&] { after.synchronize(); }));
}

TEST_F(Asynchrony, AWaitIgnoresWorkAfterItsEvent) {
  const Event earlier = first.record();
  const Stall stall(first);
  second.wait(earlier);
  second.synchronize();
  EXPECT_FALSE(first.record().is_done());
}

TEST_F(Asynchrony, WaitsWorkAcrossDevices) {
  const Stream on_cpu{Device("cpu")};
  for (const auto& streams : {std::pair(first, on_cpu), std::pair(on_cpu, first)}) {
    Stall stall(streams.first);
    const Event event = streams.first.record();
    EXPECT_TRUE(stall.holds_back([&] {
      streams.second.wait(event);
      streams.second.synchronize();
    }));
    EXPECT_TRUE(event.is_done());
  }
}

TEST_F(Asynchrony, EventsAreTimedInOrder) {
  Buffer<int> buffer(1 << 22, first);
  const Event start = first.record();
  fill(buffer.span(), 1, first);
  const Event middle = first.record();
  fill(buffer.span(), 2, first);
  second.wait(first.record());
  const Event end = second.record();
  EXPECT_GT(elapsed(start, middle).count(), 0);
  EXPECT_GT(elapsed(start, end), elapsed(start, middle));
  EXPECT_TRUE(end.is_done());
  EXPECT_EQ(elapsed(start, start).count(), 0);
}

TEST_F(Asynchrony, EventsOfTwoDevicesAreNotTimed) {
  if (runs_on("cpu")) GTEST_SKIP() << "needs a device besides the CPU";
  EXPECT_TRUE(throws([&] { return elapsed(first.record(), Stream(Device("cpu")).record()); },
                     {"elapsed", "cpu", default_device().id()}));
}

TEST_F(Callbacks, RunInOrderOnAnotherThread) {
  Ints order;
  std::thread::id thread;
  for (int i = 0; i < 100; ++i) first.call([&, i] { order.push_back(i); });
  first.call([&] { thread = std::this_thread::get_id(); });
  first.synchronize();
  Ints expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
  EXPECT_NE(thread, std::this_thread::get_id());
}

TEST_F(Callbacks, RunBetweenTheWorkAroundThem) {
  Buffer<int> on_device(1, 20, first);
  Buffer<int> pinned(1, MemoryKind::pinned);
  int* value = pinned.span().on_host().data();
  copy(on_device.span(), pinned.span(), first);
  first.call([value] { ++*value; });
  copy(pinned.span(), on_device.span(), first);
  EXPECT_EQ(on_device.to_vector(), Ints{21});
}

TEST_F(Callbacks, HaveTheirFirstExceptionRethrownOnce) {
  bool went_on = false;
  first.call([] { throw std::domain_error("earlier"); });
  first.call([] { throw std::domain_error("later"); });
  first.call([&] { went_on = true; });
  first.record().synchronize();
  EXPECT_NO_THROW(second.synchronize());
  EXPECT_TRUE(throws<std::domain_error>([&] { first.synchronize(); }, {"earlier"}));
  EXPECT_TRUE(went_on);
  EXPECT_NO_THROW(first.synchronize());
}

TEST_F(Callbacks, MayNotUseADevice) {
  Box<int> box(1);
  for (const std::function<void()>& misuse : std::vector<std::function<void()>>{
           [&] { first.synchronize(); }, [&] { box.set(2); }, [&] { first.call([] {}); }}) {
    first.call(misuse);
    EXPECT_TRUE(throws([&] { first.synchronize(); }, {"callback", "another thread"}));
  }
  EXPECT_TRUE(throws([&] { first.call(nullptr); }, {"call", "empty"}));
}

TEST_F(Callbacks, AreDestroyedBySynchronizing) {
  const auto token = std::make_shared<int>();
  first.call([token] {});
  first.synchronize();
  EXPECT_EQ(token.use_count(), 1);
  first.call([token] { throw std::domain_error("failed"); });
  EXPECT_THROW(first.synchronize(), std::domain_error);
  EXPECT_EQ(token.use_count(), 1);
}

TEST_F(Callbacks, RunAfterTheirStreamIsDropped) {
  std::atomic<bool> has_run = false;
  Stall stall(first);
  {
    const Stream dropped(default_device());
    dropped.wait(first.record());
    dropped.call([&] { has_run = true; });
    second.wait(dropped.record());
  }
  EXPECT_FALSE(has_run);
  stall.release();
  second.synchronize();
  EXPECT_TRUE(has_run);
}

TEST_F(Scopes, Nest) {
  const Stream usual = current_stream();
  EXPECT_EQ(usual, Stream::default_for(default_device()));
  {
    const StreamScope outer(first);
    {
      const StreamScope inner(second);
      EXPECT_EQ(Buffer<int>(1).stream(), second);
    }
    EXPECT_EQ(current_stream(), first);
  }
  EXPECT_EQ(current_stream(), usual);
}

TEST_F(Scopes, KeepAStreamForEachDevice) {
  if (runs_on("cpu")) GTEST_SKIP() << "needs a device besides the CPU";
  const Device tested = default_device();
  const Stream on_cpu{Device("cpu")};
  {
    const StreamScope outer(first);
    const StreamScope inner(on_cpu);
    EXPECT_EQ(default_device(), on_cpu.device());
    EXPECT_EQ(current_stream(tested), first);
    std::thread([&] { EXPECT_EQ(default_device(), tested); }).join();
    const DeviceScope back(tested);
    EXPECT_EQ(current_stream(), first);
  }
  EXPECT_EQ(default_device(), tested);
}

TEST_F(Scopes, BelongToOneThread) {
  const StreamScope scope(first);
  std::thread([&] {
    EXPECT_EQ(current_stream(), Stream::default_for(default_device()));
    const StreamScope own(second);
    EXPECT_EQ(current_stream(), second);
  }).join();
  EXPECT_EQ(current_stream(), first);
}

TEST_F(Scopes, ChooseWhatSynchronizeWaitsFor) {
  Stall stall(first);
  EXPECT_TRUE(stall.holds_back([&] {
    const StreamScope scope(first);
    synchronize();
  }));
}

}  // namespace
}  // namespace kiln::test
