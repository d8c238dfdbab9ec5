#include <optional>

#include "support/checks.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Ints = std::vector<int>;
using LaunchGraphs = TwoStreams;

TEST_F(LaunchGraphs, RecordWithoutRunningAndReplayInOrder) {
  Buffer<int> shifted(Ints{1, 2, 3});
  const Span<int> all = shifted.span();
  int calls = 0;
  const LaunchGraph graph([&](const Stream& stream) {
    EXPECT_EQ(current_stream(), stream);
    copy(all.subspan(1, 1), all.first(1), stream);
    copy(all.last(1), all.subspan(1, 1), stream);
    fill(all.last(1), 9, stream);
    stream.call([&] { ++calls; });
  });
  EXPECT_EQ(shifted.to_vector(), (Ints{1, 2, 3}));
  EXPECT_EQ(calls, 0);
  graph.replay();
  EXPECT_EQ(shifted.to_vector(), (Ints{2, 3, 9}));
  graph.replay(first);
  EXPECT_EQ(shifted.to_vector(), (Ints{3, 9, 9}));
  settle();
  EXPECT_EQ(calls, 2);
}

TEST_F(LaunchGraphs, MayBeEmpty) {
  const LaunchGraph graph([](const Stream&) {});
  graph.replay(first);
  EXPECT_NO_THROW(first.synchronize());
}

TEST_F(LaunchGraphs, KeepHostValuesAsTheyWereCaptured) {
  Ints values{1, 2};
  Buffer<int> uploaded(2);
  Buffer<double> filled(5000);
  const LaunchGraph graph([&](const Stream& stream) {
    copy(values, uploaded.span(), stream);
    fill(filled.span(), 0.1, stream);
  });
  values = {3, 4};
  graph.replay(first);
  EXPECT_EQ(uploaded.to_vector(), (Ints{1, 2}));
  EXPECT_EQ(filled.to_vector(), std::vector(5000, 0.1));
}

TEST_F(LaunchGraphs, KeepTheirMemoryAlive) {
  Buffer<int> result(200);
  const std::size_t idle = memory_stats().in_use;
  {
    std::optional<Buffer<int>> outside(std::in_place, 100, 1);
    const LaunchGraph graph([&](const Stream& stream) {
      const Buffer<int> inside(100, 1);
      copy(inside.span(), result.span().first(100), stream);
      copy(outside->span(), result.span().last(100), stream);
    });
    outside.reset();
    const Buffer<int> usurper(100, 2);
    graph.replay();
    EXPECT_EQ(result.to_vector(), Ints(200, 1));
    EXPECT_EQ(usurper.to_vector(), Ints(100, 2));
  }
  EXPECT_EQ(memory_stats().in_use, idle);
}

TEST_F(LaunchGraphs, FinishAReplayAfterTheyAreDropped) {
  Buffer<int> result(100);
  const auto calls = std::make_shared<int>(0);
  std::optional<LaunchGraph> graph(std::in_place, [&](const Stream& stream) {
    stream.call([calls] { ++*calls; });
    copy(Buffer<int>(100, 1).span(), result.span(), stream);
  });
  graph->replay(first);
  settle();
  fill(result.span(), 0);
  Stall(first).holds_back([&] {
    graph->replay(first);
    graph.reset();
    const Buffer<int> usurper(100, 2, second);
    second.synchronize();
  });
  first.synchronize();
  EXPECT_EQ(result.to_vector(), Ints(100, 1));
  EXPECT_EQ(*calls, 2);
  EXPECT_EQ(calls.use_count(), 1);
}

TEST_F(LaunchGraphs, ReportTheirCallbacksExceptionsOnEachReplay) {
  const LaunchGraph graph(
      [](const Stream& stream) { stream.call([] { throw std::domain_error("replayed"); }); });
  for (const Stream& stream : {first, first, second}) {
    graph.replay(stream);
    EXPECT_TRUE(throws<std::domain_error>([&] { stream.synchronize(); }, {"replayed"}));
  }
}

TEST_F(LaunchGraphs, RefuseWhatWouldWait) {
  Buffer<int> buffer(1, 1);
  const Event event = first.record();
  const Tensor pending = asarray({1.0f}) + 1;
  const std::size_t idle = memory_stats().in_use;
  for (const auto& body : std::vector<std::function<void(const Stream&)>>{
           [](const Stream& stream) { stream.synchronize(); },
           [](const Stream& stream) { stream.record(); },
           [&](const Stream& stream) { stream.wait(event); },
           [&](const Stream&) { buffer.to_vector(); },
           [&](const Stream&) { fill(buffer.span(), 2); },
           [&](const Stream&) { copy(Buffer<int>(1).span(), buffer.span(), first); },
           [&](const Stream&) { eval(pending); }}) {
    EXPECT_TRUE(throws([&] { return LaunchGraph(body); }, {"capture"}));
  }
  EXPECT_EQ(memory_stats().in_use, idle);
  EXPECT_EQ(buffer.to_vector(), Ints{1});
  EXPECT_TRUE(holds(pending, {2}));
}

TEST_F(LaunchGraphs, PassOnTheBodysExceptionAndEndTheScope) {
  const Stream usual = current_stream();
  const auto body = [](const Stream&) { throw std::domain_error("body"); };
  EXPECT_TRUE(throws<std::domain_error>([&] { return LaunchGraph(body); }, {"body"}));
  EXPECT_EQ(current_stream(), usual);
  EXPECT_TRUE(throws([] { return LaunchGraph(nullptr); }, {"LaunchGraph", "empty"}));
}

TEST_F(LaunchGraphs, LeaveTheirStreamUnusable) {
  std::optional<Buffer<int>> made;
  const LaunchGraph graph([&](const Stream&) { made.emplace(2, 7); });
  EXPECT_TRUE(throws([&] { fill(made->span(), 1, made->stream()); }, {"capture ended"}));
  graph.replay(first);
  EXPECT_EQ(made->to_vector(), Ints(2, 7));
}

TEST_F(LaunchGraphs, StayOnTheirDevice) {
  if (runs_on("cpu")) GTEST_SKIP() << "needs a device besides the CPU";
  const LaunchGraph graph([](const Stream&) {});
  EXPECT_TRUE(throws([&] { graph.replay(Stream(Device("cpu"))); }, {"replay", "cpu"}));
}

}  // namespace
}  // namespace kiln::test
