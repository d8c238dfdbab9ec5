#include <latch>
#include <optional>
#include <thread>

#include "support/checks.hpp"
#include "support/resources.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

Tensor eval_on(const Stream& stream, Tensor x) {
  const StreamScope scope(stream);
  eval(x);
  return x;
}

class TensorsOnStreams : public TwoStreams {
 protected:
  /// Runs `steps` until its kernels are loaded and its memory is cached, and then with a stall.
  void rehearse_and_stall(const std::function<void(Stall*)>& steps) {
    for (int i = 0; i < 2; ++i) {
      steps(nullptr);
      settle();
    }
    Stall stall(first);
    on_new_thread([&] { steps(&stall); });
  }

  const Tensor x = asarray({1.0f, 2.0f, 3.0f});
};

TEST_F(TensorsOnStreams, AreQueuedOnTheScopesStreamAndReadAfterIt) {
  rehearse_and_stall([&](Stall* stall) {
    const Tensor y = eval_on(first, x * 2);
    const auto read = [&] { EXPECT_TRUE(holds(y, {2, 4, 6})); };
    EXPECT_TRUE(stall != nullptr ? stall->holds_back(read) : (read(), true));
  });
}

TEST_F(TensorsOnStreams, WaitForInputsFromAnotherStream) {
  float scale = 0;
  rehearse_and_stall([&](Stall* stall) {
    const Tensor y = eval_on(first, x * ++scale);
    const Tensor z = eval_on(second, y + x);
    EXPECT_TRUE(stall == nullptr || stall->holds_back([&] { second.synchronize(); }));
    EXPECT_TRUE(holds(z, {scale + 1, 2 * scale + 2, 3 * scale + 3}));
  });
}

TEST_F(TensorsOnStreams, AreNotReusedInPlaceWhileAnotherStreamReadsThem) {
  rehearse_and_stall([&](Stall* stall) {
    Tensor y = eval_on(second, x * 2);
    const Tensor reader = eval_on(first, y + x);
    y = y * 10;
    y = eval_on(second, y);
    const Tensor usurper = eval_on(second, x * 7);
    if (stall != nullptr) stall->holds_back([&] { second.synchronize(); });
    EXPECT_TRUE(holds(reader, {3, 6, 9}));
    EXPECT_TRUE(holds(y, {20, 40, 60}));
  });
}

TEST_F(TensorsOnStreams, AreNotReusedInPlaceWhileTheirOwnStreamReadsThem) {
  on_new_thread([&] {
    const Tensor start = eval_on(first, x * 2);
    for (const bool stalls : {false, false, true}) {
      Tensor y = eval_on(first, start * 1);
      settle();
      std::optional<Stall> stall;
      if (stalls) stall.emplace(first);
      const Tensor reader = eval_on(first, y + x);
      y = y * 10;
      y = eval_on(second, y);
      if (stall) stall->holds_back([&] { second.synchronize(); });
      EXPECT_TRUE(holds(reader, {3, 6, 9}));
      EXPECT_TRUE(holds(y, {20, 40, 60}));
    }
  });
}

TEST_F(TensorsOnStreams, CarryIndexErrorsOnlyToWhatDependsOnThem) {
  const Tensor good_index = asarray({1});
  const Tensor bad_index = asarray({3});
  rehearse_and_stall([&](Stall* stall) {
    const Tensor bad = eval_on(first, take(x, bad_index));
    const Tensor derived = eval_on(second, bad + 1);
    const Tensor good = eval_on(second, take(x, good_index));
    const auto read = [&] {
      EXPECT_TRUE(throws<IndexError>([&] { derived.item<float>(); }, {"take", "3"}));
    };
    EXPECT_TRUE(stall != nullptr ? stall->holds_back(read) : (read(), true));
    EXPECT_TRUE(holds(good, {2}));
  });
}

TEST_F(TensorsOnStreams, OutliveTheirStream) {
  const Tensor good = eval_on(Stream(default_device()), x * 2);
  const Tensor bad = eval_on(Stream(default_device()), take(x, asarray({3})));
  EXPECT_TRUE(holds(good, {2, 4, 6}));
  EXPECT_TRUE(throws<IndexError>([&] { bad.item<float>(); }, {"take"}));
}

TEST_F(TensorsOnStreams, AreComputedOnceForEightThreadsWithAStreamEach) {
  const Tensor pending = x * 2;
  const Stats start = stats();
  std::latch ready(8);
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const StreamScope scope{Stream(default_device())};
      ready.arrive_and_wait();
      EXPECT_TRUE(holds(pending, {2, 4, 6}));
    });
  }
  threads.clear();
  EXPECT_EQ(since(start).kernels_launched, 1U);
}

TEST_F(TensorsOnStreams, ReplayOnePlanFromManyThreads) {
  const Tensor step = asarray(std::vector<float>(50'000, 1));
  std::vector<std::jthread> threads(4);
  for (int id = 0; id < std::ssize(threads); ++id) {
    threads[id] = std::jthread([&, id] {
      const Stream own(default_device());
      Tensor total = eval_on(own, step * id);
      for (int i = 0; i < 100; ++i) {
        total = total + step;
        eval_on(i % 7 == 0 ? first : own, total);
      }
      EXPECT_EQ(total.to_vector<float>(), std::vector<float>(50'000, id + 100));
    });
  }
}

}  // namespace
}  // namespace kiln::test
