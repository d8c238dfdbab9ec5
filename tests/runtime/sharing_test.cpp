#include <algorithm>
#include <optional>

#include "support/checks.hpp"
#include "support/resources.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Floats = std::vector<float>;
using Sharing = TwoStreams;

/// Enough to plan, to record a replay, and to update each of CUDA's two graphs.
constexpr int rounds = 5;

TEST_F(Sharing, ATensorSeesItsBufferAndKeepsItAlive) {
  std::optional<Buffer<float>> buffer(std::in_place, Floats{1, 2, 3, 4});
  const std::size_t in_use = memory_stats().in_use;
  const Tensor x = as_tensor(buffer->span(), {2, 2});
  EXPECT_EQ(memory_stats().in_use, in_use);
  fill(buffer->span().first(1), 9, first);
  buffer.reset();
  const Buffer<float> usurper(4);
  EXPECT_TRUE(holds(matrix_transpose(x), {9, 3, 2, 4}));
}

TEST_F(Sharing, ATensorMayStartAnywhere) {
  const Array values = host::iota({40});
  const Buffer<const float> buffer = as_buffer<float>(upload(values));
  for (int start = 0; start < 6; ++start) {
    const Tensor x = as_tensor(buffer.span().subspan(start, 32), {32});
    EXPECT_TRUE(matches(x + 1, host::iota({32}) + (start + 1))) << start;
  }
}

TEST_F(Sharing, KernelsReachUnifiedMemory) {
  if (!default_device().info().has_unified_memory)
    GTEST_SKIP() << "the device has no unified memory";
  std::vector<float, UnifiedAllocator<float>> values{1, 2};
  const Tensor x = as_tensor(span_of(values), {2});
  const Tensor reader = x + 1;
  span_of(values).on_host()[0] = 5;
  eval_into(x * 2, span_of(values));
  EXPECT_TRUE(std::ranges::equal(span_of(values).on_host(), Floats{10, 4}));
  EXPECT_TRUE(holds(reader, {2, 3}));
}

TEST_F(Sharing, PendingReadersKeepTheValuesFromBeforeAWrite) {
  Buffer<float> buffer(2);
  const Span<float> span = buffer.span();
  const Buffer<float> sevens(2, 7.0f);
  const Tensor three = asarray({3.0f, 3.0f});
  const LaunchGraph graph([&](const Stream& stream) { fill(span, 7, stream); });
  const Tensor x = as_tensor(span, {2});
  for (const auto& write : std::vector<std::function<void()>>{
           [&] { fill(span, 7); }, [&] { fill(span, 7, first); },
           [&] {
             copy(Floats{7, 7}, span, second);
           },
           [&] { copy(sevens.span(), span, first); }, [&] { eval_into(three + 4, span); },
           [&] { graph.replay(first); }}) {
    for (int round = 0; round < rounds; ++round) {
      fill(span, static_cast<float>(round));
      const Tensor direct = x + 1;
      const Tensor indirect = sum(flip(x) * 2);
      write();
      EXPECT_TRUE(holds(x, {7, 7}));
      EXPECT_TRUE(holds(direct, {round + 1.0, round + 1.0}));
      EXPECT_TRUE(holds(indirect, {4.0 * round}));
    }
  }
}

TEST_F(Sharing, AWriteWaitsForReadersOnOtherStreams) {
  on_new_thread([&] {
    Buffer<float> buffer(2, second);
    const Tensor x = as_tensor(buffer.span(), {2});
    const StreamScope scope(first);
    for (int round = 0; round < rounds; ++round) {
      std::optional<Stall> stall;
      if (round == rounds - 1) stall.emplace(first);
      const Tensor reader = x + 1;
      fill(buffer.span(), static_cast<float>(round + 1), second);
      EXPECT_TRUE(!stall || stall->holds_back([&] { second.synchronize(); }));
      EXPECT_TRUE(holds(reader, {round + 1.0, round + 1.0}));
      settle();
    }
  });
}

TEST_F(Sharing, SharedMemoryIsNeverReusedInPlace) {
  for (int round = 0; round < rounds; ++round) {
    const Buffer<float> buffer(Floats{1, 2});
    Tensor x = as_tensor(buffer.span(), {2});
    x = x * 2;
    eval(x);
    const Buffer<const float> view = as_buffer<float>(x);
    x = x * 2;
    EXPECT_TRUE(holds(x, {4, 8}));
    EXPECT_EQ(buffer.to_vector(), (Floats{1, 2}));
    EXPECT_EQ(view.to_vector(), (Floats{2, 4}));
  }
}

TEST_F(Sharing, ABufferCopiesOnlyElementsThatLieInAnotherOrder) {
  const Tensor x = upload(host::iota({3, 2}));
  const Stats start = stats();
  const std::size_t in_use = memory_stats().in_use;
  const Buffer<const float> rows = as_buffer<float>(slice(x, 0, 1, 3));
  EXPECT_EQ(rows.to_vector(), (Floats{2, 3, 4, 5}));
  EXPECT_EQ(since(start).kernels_launched, 0U);
  EXPECT_EQ(memory_stats().in_use, in_use);
  EXPECT_EQ(as_buffer<float>(matrix_transpose(x)).to_vector(), (Floats{0, 2, 4, 1, 3, 5}));
  EXPECT_EQ(as_buffer<float>(full({3}, 2)).to_vector(), Floats(3, 2));
}

TEST_F(Sharing, EmptyThingsAreShared) {
  EXPECT_EQ(as_tensor(Span<float>(), {0, 3}).shape(), Shape(0, 3));
  EXPECT_TRUE(as_buffer<float>(zeros({0})).empty());
  EXPECT_NO_THROW(eval_into(zeros({0}), Span<float>()));
}

TEST_F(Sharing, MismatchesAreRefused) {
  Buffer<float> buffer(3);
  EXPECT_TRUE(throws([&] { as_tensor(buffer.span(), {2, 2}); }, {"as_tensor", "3", "[2, 2]"}));
  EXPECT_TRUE(throws([&] { as_buffer<int>(ones({3})); }, {"as_buffer", "f32", "astype"}));
  EXPECT_TRUE(throws([&] { eval_into(ones({4}), buffer.span()); }, {"eval_into", "[4]", "3"}));
  const Tensor bad = take(asarray({1.0f}), asarray({0, 0, 5}));
  EXPECT_TRUE(throws<IndexError>([&] { eval_into(bad, buffer.span()); }, {"take", "5"}));
  EXPECT_TRUE(throws<IndexError>([&] { as_buffer<float>(bad); }, {"take", "5"}));
}

using EvalInto = TwoStreams;

TEST_F(EvalInto, WritesStraightToANewPlaceOnEachReplay) {
  const Tensor x = upload(host::iota({2, 2}));
  std::vector<Buffer<float>> targets;
  for (int round = 0; round < rounds; ++round) {
    targets.emplace_back(4);
    reset_peak_memory();
    const Stats start = stats();
    eval_into(x * x + round, targets.back().span());
    EXPECT_EQ(since(start).kernels_launched, 1U);
    EXPECT_TRUE(round == 0 || since(start).plans_replayed == 1);
    EXPECT_EQ(memory_stats().peak, memory_stats().in_use);
  }
  float round = 0;
  for (const Buffer<float>& target : targets) {
    EXPECT_EQ(target.to_vector(), (Floats{round, round + 1, round + 4, round + 9}));
    ++round;
  }
}

TEST_F(EvalInto, TakesAnyKindOfResult) {
  const Tensor x = upload(host::iota({2, 2}));
  Buffer<int> buffer(4);
  const auto written = [&](const Tensor& value) {
    eval_into(value, buffer.span());
    return buffer.to_vector();
  };
  EXPECT_EQ(written(x), (std::vector{0, 1, 2, 3}));
  EXPECT_EQ(written(matrix_transpose(x)), (std::vector{0, 2, 1, 3}));
  EXPECT_EQ(written(matmul(x, x)), (std::vector{2, 3, 6, 11}));
  EXPECT_EQ(written(sum(reshape(x, {4, 1}) + ones({3}), 1)), (std::vector{3, 6, 9, 12}));
  EXPECT_EQ(written(full({4}, 8)), std::vector(4, 8));
}

TEST_F(EvalInto, TouchesOnlyItsSpanAtAnyOffsetInAnyKindOfMemory) {
  const Tensor x = upload(host::iota({37}));
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned}) {
    for (const int start : {0, 1, 2, 3, 4, 16}) {
      Buffer<float> buffer(100, -1.0f, kind);
      eval_into(x + 1, buffer.span().subspan(start, 37));
      Floats expected(100, -1);
      for (int i = 0; i < 37; ++i) expected[start + i] = static_cast<float>(i + 1);
      EXPECT_EQ(buffer.to_vector(), expected) << start;
    }
  }
}

TEST_F(EvalInto, MayOverwriteItsOwnInput) {
  Array expected = host::iota({300, 300});
  Buffer<float> buffer(upload(expected).to_vector<float>());
  const Tensor x = as_tensor(buffer.span(), {300, 300});
  for (int round = 0; round < rounds; ++round) {
    eval_into(matrix_transpose(x) + 1, buffer.span());
    expected = host::matrix_transpose(expected) + 1;
  }
  EXPECT_TRUE(matches(x, expected));
}

TEST_F(EvalInto, LeavesTheTensorAValue) {
  Buffer<float> buffer(2);
  const Tensor x = asarray({1.0f, 2.0f}) * 2;
  eval_into(x, buffer.span());
  fill(buffer.span(), 0);
  EXPECT_TRUE(holds(x, {2, 4}));
}

TEST_F(EvalInto, StaysOnOneDevice) {
  if (runs_on("cpu")) GTEST_SKIP() << "needs a device besides the CPU";
  Buffer<float> on_cpu(1, Device("cpu"));
  EXPECT_TRUE(throws([&] { eval_into(ones({1}), on_cpu.span()); }, {"eval_into", "cpu"}));
}

}  // namespace
}  // namespace kiln::test
