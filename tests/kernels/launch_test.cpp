#include <cstdlib>
#include <thread>

#include "kernels/support.hpp"
#include "process/child.hpp"

namespace kiln::test {
namespace {

void add_at(Val<int> index, Val<int> amount, View<int> x) { x[index] += amount; }

const Kernel global_add("add_at", add_at);

enum class Sign : std::uint8_t { plus, minus };

TEST(KernelTracing, HappensOnceForEachSetOfCompileTimeValues) {
  int traces = 0;
  const Kernel kernel("unrolled", [&](View<int> out, Val<int> x, int turns, Sign sign) {
    ++traces;
    for (int i = 0; i < turns; ++i) out[0] += sign == Sign::plus ? x : -x;
  });
  Buffer<int> out(1);
  kernel.launch(1, 1, out, 1, 3, Sign::plus);
  const Stats before = stats();
  kernel.launch(1, 1, out, 10, 3, Sign::plus);
  decltype(kernel)(kernel).launch(1, 1, out, 100, 3, Sign::plus);
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(stats().kernels_loaded, before.kernels_loaded);
  EXPECT_EQ(stats().kernels_launched, before.kernels_launched + 2);
  kernel.launch(1, 1, out, 1000, 2, Sign::plus);
  kernel.launch(1, 1, out, 1, 3, Sign::minus);
  kernel.launch(1, 1, out, 10000, 3, Sign::plus);
  EXPECT_EQ(traces, 3);
  EXPECT_EQ(out.to_vector(), Ints{32330});
}

TEST(KernelTracing, OneNameWithOtherCapturesIsOtherCode) {
  const auto make = [](int factor, int entry) {
    return Kernel("same", [=](Val<int> i, View<int> out) {
      out[0] = factor * constant_array(std::array{0, entry})[i];
    });
  };
  Buffer<int> out(3);
  make(2, 5).launch(1, 1, 1, out.span());
  make(3, 5).launch(1, 1, 1, out.span().subspan(1));
  make(3, 7).launch(1, 1, 1, out.span().subspan(2));
  EXPECT_EQ(out.to_vector(), (Ints{10, 15, 21}));
}

TEST(KernelTracing, OtherNamesShareCodeAndReportAsThemselves) {
  Buffer<int> x(1);
  EXPECT_TRUE(reports<IndexError>([&] { global_add.launch(1, 1, 1, 1, x); }, {"kernel add_at"}));
  const std::uint64_t loaded = stats().kernels_loaded;
  EXPECT_TRUE(
      reports<IndexError>([&] { Kernel("twin", add_at).launch(1, 1, 1, 1, x); }, {"kernel twin"}));
  EXPECT_EQ(stats().kernels_loaded, loaded);
}

TEST(KernelTracing, OverAndOverEarnsAWarning) {
  Buffer<int> x(1);
  // A name is warned of once in a process.
  static int runs = 0;
  const std::string name = "forgetful" + std::to_string(runs++);
  testing::internal::CaptureStderr();
  for (int i = 0; i < 100; ++i) Kernel(name, add_at).launch(1, 1, 0, 1, x);
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {name, "traced 100 times"}));
  EXPECT_EQ(x.to_vector(), Ints{100});
}

TEST(KernelStreams, ThreadsShareAKernel) {
  const Kernel kernel("shared", add_at);
  std::vector<Ints> results(4);
  std::vector<std::jthread> threads;
  threads.reserve(results.size());
  for (Ints& result : results) {
    threads.emplace_back([&] {
      const StreamScope scope{Stream(default_device())};
      Buffer<int> x(1);
      for (int i = 0; i < 100; ++i) kernel.launch(1, 1, 0, i, x);
      result = x.to_vector();
    });
  }
  threads.clear();
  EXPECT_EQ(results, std::vector(4, Ints{4950}));
}

TEST(KernelStreams, AFaultIsThrownOnceAndByItsOwnStream) {
  const Stream good(default_device());
  const Stream bad(default_device());
  Buffer<int> x(2);
  global_add.launch_on(bad, 1, 1, 7, 1, x);
  global_add.launch_on(bad, 1, 1, 8, 1, x);
  global_add.launch_on(bad, 1, 1, 0, 1, x);
  good.wait(bad.record());
  global_add.launch_on(good, 1, 1, 0, 10, x);
  EXPECT_NO_THROW(good.synchronize());
  EXPECT_TRUE(throws<IndexError>([&] { bad.synchronize(); }, {"index 7 "}));
  EXPECT_NO_THROW(bad.synchronize());
  EXPECT_EQ(x.to_vector(), (Ints{11, 0}));
}

TEST(KernelStreams, ReadingAResultThrowsItsFault) {
  Buffer<int> x(2);
  global_add.launch(1, 1, 2, 1, x);
  EXPECT_TRUE(throws<IndexError>([&] { x.to_vector(); }, {"index 2 "}));
  EXPECT_EQ(x.to_vector(), Ints(2));
}

TEST(KernelGraphs, ReplayLaunchesWithTheirFaults) {
  const Kernel count("count", [](View<const int> bin, View<int> bins) { bins[bin[0]] += 1; });
  Buffer<int> bin(1, -1);
  Buffer<int> bins(2);
  const LaunchGraph graph([&](const Stream& stream) {
    global_add.launch(1, 1, 0, 1, bin);
    count.launch_on(stream, 1, 1, bin, bins);
  });
  EXPECT_EQ(bins.to_vector(), Ints(2));
  graph.replay();
  graph.replay();
  EXPECT_EQ(bins.to_vector(), Ints(2, 1));
  EXPECT_TRUE(reports<IndexError>([&] { graph.replay(); }, {"kernel count", "index 2 "}));
  const Stream other(default_device());
  graph.replay(other);
  EXPECT_TRUE(throws<IndexError>([&] { other.synchronize(); }, {"index 3 "}));
  fill(bin.span(), 0);
  graph.replay();
  EXPECT_EQ(bins.to_vector(), (Ints{1, 2}));
}

TEST(KernelGraphs, AFaultOutlivesItsGraph) {
  Buffer<int> x(1);
  EXPECT_TRUE(reports<IndexError>(
      [&] { LaunchGraph([&](const Stream&) { global_add.launch(1, 1, 3, 1, x); }).replay(); },
      {"index 3 "}));
}

const Kernel churn("churn", [](Val<int> turns, View<unsigned> x) {
  Var<unsigned> state = x[1];
  for (auto i : range(turns)) state = state * state + cast<unsigned>(i);
  x[1] = state;
  x[0] += 1;
});

/// The second way is by far the fastest, and the last cannot run. Gives how often one was called.
int tune_churn() {
  Buffer<unsigned> x(2, 5U);
  int calls = 0;
  EXPECT_EQ(autotune(4,
                     [&](int way) {
                       ++calls;
                       churn.launch(1, way == 3 ? 1 << 20 : 1, way == 1 ? 1 : 1 << 20, x);
                     }),
            1);
  EXPECT_EQ(x.to_vector(), std::vector(2, 5U));
  return calls;
}

TEST(KernelAutotune, ChoosesTheFastestAndRemembersIt) {
  const bool is_child = std::getenv("KILN_TEST_IS_TUNED") != nullptr;
  const int first_calls = tune_churn();
  EXPECT_EQ(tune_churn(), 4);
  if (is_child) {
    EXPECT_EQ(first_calls, 4);
    return;
  }
  EXPECT_TRUE(Child("", {{"KILN_TEST_IS_TUNED", "1"},
                         {"GTEST_FILTER", "KernelAutotune.Chooses*"},
                         {"GTEST_TOTAL_SHARDS", "1"},
                         {"GTEST_SHARD_INDEX", "0"}})
                  .succeeds({"1 test."}));
}

TEST(KernelAutotune, AFaultLeavesTheMemoryAsItWas) {
  Buffer<int> x(1, 5);
  const auto run = [&](int way) {
    global_add.launch(1, 1, 0, 1, x);
    global_add.launch(1, 1, way, 1, x);
  };
  EXPECT_TRUE(throws<IndexError>([&] { autotune(2, run); }, {"index 1 "}));
  EXPECT_EQ(x.to_vector(), Ints{5});
}

TEST(KernelAutotune, NeedsAWayThatRuns) {
  Buffer<int> x(1);
  EXPECT_TRUE(throws([] { autotune(0, [](int) {}); }, {"0 ways"}));
  EXPECT_TRUE(throws([] { autotune(2, [](int) {}); }, {"no way launches"}));
  EXPECT_TRUE(throws([&] { autotune(2, [&](int) { global_add.launch(1, 0, 0, 1, x); }); },
                     {"a block of 0"}));
  EXPECT_TRUE(
      throws([] { autotune(1, [](int) { autotune(1, [](int) {}); }); }, {"calls autotune"}));
  global_add.launch(1, 1, 0, 1, x);
  EXPECT_EQ(x.to_vector(), Ints{1});
}

}  // namespace
}  // namespace kiln::test
