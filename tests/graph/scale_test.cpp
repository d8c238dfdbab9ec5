#include <malloc.h>
#include <pthread.h>

#include "support/checks.hpp"
#include "support/resources.hpp"

// Slow tools can leave these suites out with --gtest_filter=-Large*:Long*
namespace kiln::test {
namespace {

void on_a_small_stack(void (*work)()) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, mebibyte / 4), 0);
  const auto entry = [](void* argument) -> void* {
    EXPECT_NO_THROW((*static_cast<void (**)()>(argument))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, entry, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

void split_and_rejoin() {
  const Array values = host::iota({8});
  const auto deep_graph = [&] {
    Tensor x = upload(values);
    for (int i = 0; i < 100'000; ++i) x = concat({slice(x, 0, 0, 3), slice(x, 0, 3, 8)});
    return x;
  };
  EXPECT_EQ(deep_graph().shape(), values.shape);
  EXPECT_TRUE(matches(deep_graph(), values));
}

// First, so that the kernels are also compiled from the small stack.
TEST(LongGraph, IsDroppedAndReadOnASmallStack) { on_a_small_stack(split_and_rejoin); }
TEST(LongGraph, IsDroppedAndRead) { split_and_rejoin(); }

TEST(LongGraph, IsDifferentiatedOnASmallStack) {
  on_a_small_stack([] {
    const auto flipped_often = [](Tensor x) {
      for (int i = 0; i < 100'001; ++i) x = flip(x);
      return sum(x * asarray({1.0f, 2.0f}));
    };
    EXPECT_TRUE(holds(grad(flipped_often)(zeros({2})), {2, 1}));
  });
}

std::size_t heap_and_device_bytes() {
  synchronize();
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd + memory_stats().in_use;
}

/// After a warm-up, memory may grow by less than any node or buffer per step.
void expect_flat_memory(std::size_t steps, const std::function<void()>& step) {
  const std::size_t warm_up = steps / 5;
  for (std::size_t i = 0; i < warm_up; ++i) step();
  const std::size_t settled = heap_and_device_bytes();
  for (std::size_t i = warm_up; i < steps; ++i) step();
  EXPECT_LT(heap_and_device_bytes(), settled + mebibyte + 16 * steps);
}

TEST(LongLoop, KeepsReplayingBesideAnAverageThatNobodyReads) {
  constexpr int steps = 100'000;
  const Array initial = host::iota({64});
  Tensor weight = upload(initial);
  Tensor average = upload(initial - 1);
  const Stats start = stats();
  expect_flat_memory(steps, [&] {
    weight += 1;
    average = average * 0.5 + weight * 0.5;
    eval(weight);
  });
  EXPECT_GE(since(start).plans_replayed, steps * 0.99);
  // An average that starts one step behind stays exactly one step behind.
  EXPECT_TRUE(matches(average, initial + (steps - 1)));
  EXPECT_TRUE(matches(weight, initial + steps));
}

TEST(LongLoop, RunsAMillionStepsWithoutARead) {
  std::uint32_t expected = 1;
  Tensor state = asarray(std::vector(64, expected));
  const Stats start = stats();
  expect_flat_memory(1'000'000, [&] {
    state = state * 1664525U + 1013904223U;
    expected = expected * 1664525U + 1013904223U;
  });
  EXPECT_GT(since(start).plans_replayed, since(start).plans_built);
  EXPECT_EQ(state.to_vector<std::uint32_t>(), std::vector(64, expected));
}

TEST(LongLoop, DoesNotPinEveryInputOfAnUnreadTotal) {
  constexpr int steps = 1024;
  const std::vector<float> batch(mebibyte, 1);
  const std::size_t idle = memory_stats().in_use;
  std::size_t most_in_use = 0;
  Tensor total = zeros({batch.size()});
  for (int step = 0; step < steps; ++step) {
    total += asarray(batch);
    most_in_use = std::max(most_in_use, memory_stats().in_use);
  }
  EXPECT_LT(most_in_use, idle + steps * batch.size() * sizeof(float) / 2);
  EXPECT_TRUE(matches(total, host::broadcast_to(steps, total.shape())));
}

TEST(LongLoop, LeaksNothingWhenNeverDifferentiating) {
  nn::Linear layer(random::key(0), 8, 8);
  layer.weight = upload(host::iota({8, 8}));
  expect_flat_memory(10'000, [&] { ASSERT_EQ(sum(layer.weight * 2).item<float>(), 63 * 64); });
}

TEST(LongLoop, LeaksNothingWhenDifferentiating) {
  const Tensor x = upload(host::iota({64}));
  const auto function = value_and_grad([](const Tensor& p) { return sum(p * p); });
  expect_flat_memory(10'000, [&] { eval(function(x).second); });
}

/// OpenCL promises a single allocation only a quarter of the device's memory.
bool has_room_for(std::int64_t bytes) {
  return std::cmp_greater_equal(default_device().info().memory_bytes / 4, bytes);
}

class LargeTensor : public testing::Test {
  void TearDown() override {
    synchronize();
    trim_memory();
  }
};

TEST_F(LargeTensor, IsSummedPastTwoToThe31) {
  constexpr std::int64_t count = (1LL << 31) + (1 << 20);
  if (!has_room_for(count)) GTEST_SKIP() << "the device has too little memory";
  const Tensor stored = contiguous(ones({count}, DType::u8));
  eval(stored);
  ASSERT_GE(memory_stats().in_use, std::size_t{count});
  EXPECT_EQ(sum(stored).item<std::int64_t>(), count);
  EXPECT_TRUE(holds(slice(stored, 0, count - 2, count) + 1, {2, 2}));
}

TEST_F(LargeTensor, HasMoreRowsThanAGridHasBlocks) {
  constexpr std::int64_t rows = (1LL << 30) + 3;
  if (!runs_on("cpu") || !has_room_for(rows))
    GTEST_SKIP() << "only the CPU gives so short a row a block";
  const Tensor largest = max(broadcast_to(asarray<std::uint8_t>({1, 2}), {rows, 2}), 1);
  eval(largest);
  EXPECT_EQ(sum(largest).item<std::int64_t>(), 2 * rows);
}

TEST_F(LargeTensor, IsGatheredPastFourGibibytes) {
  constexpr std::int64_t last = 1 << 30;
  if (!has_room_for(4 * (last + 1))) GTEST_SKIP() << "the device has too little memory";
  const Tensor stored = contiguous(astype(arange(last + 1), DType::i32));
  eval(stored);
  EXPECT_TRUE(holds(take(stored, asarray({1 << 30, -1, 5})), {last, last, 5}));
}

}  // namespace
}  // namespace kiln::test
