#include <latch>
#include <thread>

#include "support/checks.hpp"
#include "support/resources.hpp"

// Tensors are values: neither reused storage, nor a failure, nor another thread may show through.
namespace kiln::test {
namespace {

TEST(Aliasing, AWriteChangesNoCopySliceOrPendingResult) {
  const std::vector<void (*)(Tensor&)> writes{[](Tensor& a) { a += 10; },
                                              [](Tensor& a) { a = a + 10; }};
  const std::vector<std::pair<Tensor (*)(const Tensor&), std::vector<double>>> observers{
      {[](const Tensor& a) { return a; }, {0, 1, 2, 3}},
      {[](const Tensor& a) { return slice(a, 0, 1, 3); }, {1, 2}},
      {[](const Tensor& a) { return a + 1; }, {1, 2, 3, 4}}};
  for (const auto write : writes) {
    // One at a time, so that each observer alone has to protect the storage.
    for (const auto& [observe, old_values] : observers) {
      Tensor a = upload(host::iota({4}));
      const Tensor observer = observe(a);
      write(a);
      EXPECT_TRUE(holds(a, {10, 11, 12, 13}));
      EXPECT_TRUE(holds(observer, old_values));
    }
  }
}

TEST(Aliasing, AReplayedUpdateSparesACopyMadeLater) {
  Tensor a = upload(host::iota({4}));
  Tensor snapshot;
  for (int step = 0; step < 10; ++step) {
    if (step == 7) snapshot = a;
    a += 1;
    eval(a);
  }
  EXPECT_TRUE(holds(snapshot, {7, 8, 9, 10}));
  EXPECT_TRUE(holds(a, {10, 11, 12, 13}));
}

TEST(InPlace, ADeadInputIsReused) {
  constexpr std::size_t array_bytes = 16 * mebibyte;
  Tensor x = asarray(std::vector<float>(array_bytes / sizeof(float), 1));
  const MemoryHeadroom headroom(array_bytes / 2);
  x += 1;
  ASSERT_NO_THROW(eval(x));
  EXPECT_TRUE(holds(slice(x, 0, -2, INT64_MAX), {2, 2}));
}

TEST(InPlace, ATransposeDoesNotRace) {
  Array expected = host::iota({80'000, 5, 5});
  Tensor x = upload(expected);
  for (int run = 0; run < 4; ++run) {
    x = matrix_transpose(x) * 1;
    expected = host::matrix_transpose(expected);
    ASSERT_TRUE(matches(x, expected)) << "run " << run;
  }
}

TEST(InPlace, AnInputThatIsAlsoReadElsewhereIsNotOverwritten) {
  const Array values = Samples().integers({300, 300});
  const auto after = [&](Tensor (*update)(const Tensor&)) {
    Tensor x = upload(values);
    x = update(x);
    return x;
  };
  EXPECT_TRUE(matches(after([](const Tensor& x) { return x - flip(x, 0); }),
                      values - host::flip(values, 0)));
  EXPECT_TRUE(matches(after([](const Tensor& x) { return x - slice(x, 0, 0, 1); }),
                      values - host::slice(values, 0, 0, 1)));
  EXPECT_TRUE(matches(after([](const Tensor& x) { return x - sum(x, 0); }),
                      values - host::reduce(values, host::sum_of, {0})));
  EXPECT_TRUE(matches(after([](const Tensor& x) { return x + matmul(x, x); }),
                      values + host::matmul(values, values)));
}

TEST(InPlace, TwoOutputsMayReadEachOthersInputs) {
  Tensor a = asarray({1.0f, 2.0f});
  Tensor b = asarray({10.0f, 20.0f});
  for (int step = 0; step < 4; ++step) {
    std::tie(a, b) = std::pair(a + b, a - b);
    eval(a, b);
  }
  EXPECT_TRUE(holds(a, {4, 8}));
  EXPECT_TRUE(holds(b, {40, 80}));
}

TEST(FailedEval, ChangesNothingAndCanBeRetried) {
  const Tensor pair = asarray({1.0f, 2.0f});
  // The input of `small` is dead, so a half-run plan could have overwritten it.
  const Tensor small = asarray({1.0f, 2.0f}) * 3;
  const Tensor large = contiguous(broadcast_to(small, {8 * mebibyte, 2}));
  {
    const MemoryHeadroom headroom(8 * mebibyte);
    const std::size_t in_use = memory_stats().in_use;
    EXPECT_TRUE(throws<OutOfMemory>([&] { eval(small, large); }));
    EXPECT_EQ(memory_stats().in_use, in_use);
    EXPECT_TRUE(holds(pair + pair, {2, 4}));
  }
  eval(small, large);
  EXPECT_TRUE(holds(small, {3, 6}));
  EXPECT_TRUE(holds(slice(large, 0, -1, INT64_MAX), {3, 6}));
}

/// Starts all threads at the same moment.
void on_eight_threads(const std::function<void(int)>& work) {
  constexpr int count = 8;
  std::latch ready(count);
  std::vector<std::jthread> threads(count);
  for (int thread = 0; thread < count; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      ready.arrive_and_wait();
      EXPECT_NO_THROW(work(thread));
    });
  }
}

TEST(Threads, ComputeASharedPendingTensorOnce) {
  const Array values = host::iota({10'007});
  for (int run = 0; run < 20; ++run) {
    const Tensor pending = upload(values) * 3 - run;
    const Array expected = values * 3 - run;
    const Stats start = stats();
    on_eight_threads([&](int) { EXPECT_TRUE(matches(pending, expected)); });
    EXPECT_EQ(since(start).kernels_launched, 1U);
  }
}

TEST(Threads, BuildOnASharedPendingTensor) {
  const Array values = Samples().integers({17, 17});
  const Array square = host::matmul(values, values);
  for (int run = 0; run < 20; ++run) {
    const Tensor shared = matmul(upload(values), upload(values));
    on_eight_threads([&](int thread) { EXPECT_TRUE(matches(shared + thread, square + thread)); });
  }
}

TEST(Threads, DifferentiateAndReplayIndependently) {
  on_eight_threads([](int thread) {
    const Tensor slope = upload(host::broadcast_to(thread, {64}));
    const auto gradient = grad([&](const Tensor& p) { return sum(p * slope); });
    Tensor x = upload(host::iota({64}));
    for (int step = 0; step < 100; ++step) {
      x -= gradient(x);
      eval(x);
    }
    EXPECT_TRUE(matches(x, host::iota({64}) - 100 * thread));
  });
}

}  // namespace
}  // namespace kiln::test
