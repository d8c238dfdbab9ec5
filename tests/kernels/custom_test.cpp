#include "kernels/support.hpp"

namespace kiln::test {
namespace {

const Kernel reverse_kernel("reverse", [](View<const float> x, Val<float> factor, View<float> out) {
  const Val<int> i = global_index().x;
  KILN_IF(i < out.size()) { out[i] = factor * x[out.size() - 1 - i]; }
});

Tensor reversed(const Tensor& x, float factor = 1) {
  return call_kernel(reverse_kernel, blocks_for(x.size(), 32), 32, x, factor,
                     new_output(x.shape(), uninitialized));
}

const Kernel histogram_kernel("histogram",
                              [](View<const int> x, View<int> bins, View<float> halves) {
                                const Val<int> i = global_index().x;
                                KILN_IF(i < x.size()) {
                                  atomic_add(bins[x[i]], 1);
                                  halves[i] = cast<float>(x[i]) / 2;
                                }
                              });

std::array<Tensor, 2> histogram(const Ints& values) {
  return call_kernel(histogram_kernel, 1, 32, asarray(values), new_output({3}),
                     new_output({values.size()}, uninitialized));
}

TEST(CallKernel, IsLazyAndReplaysWithNewArguments) {
  const auto step = [](float factor) {
    const Tensor x = asarray({1.F, 2.F, factor});
    const std::uint64_t launched = stats().kernels_launched;
    const Tensor y = reversed(x + 1, factor) + 1;
    EXPECT_EQ(stats().kernels_launched, launched);
    EXPECT_TRUE(holds(y, {factor * (factor + 1) + 1, 3 * factor + 1, 2 * factor + 1}));
  };
  step(2);
  const Stats before = stats();
  for (const float factor : {3.F, 4.F, 5.F}) step(factor);
  EXPECT_EQ(stats().plans_built, before.plans_built);
  EXPECT_EQ(stats().plans_replayed, before.plans_replayed + 3);
  EXPECT_EQ(stats().kernels_launched, before.kernels_launched + 9);
}

TEST(CallKernel, ReplaysNeverKeepAnOldSize) {
  for (const int size : {40, 41, 100, 7, 40}) {
    EXPECT_EQ(reversed(asarray(counting<float>(size))).to_vector<float>(),
              tabulated<float>(size, [&](int i) { return size - 1 - i; }));
  }
}

TEST(CallKernel, RunsOnceForAllItsOutputs) {
  const auto [bins, halves] = histogram({2, 0, 2, 1});
  EXPECT_TRUE(holds(halves, DType::f32, {1, 0, 1, 0.5}));
  const std::uint64_t launched = stats().kernels_launched;
  EXPECT_TRUE(holds(bins, DType::i32, {1, 1, 2}));
  EXPECT_EQ(stats().kernels_launched, launched);
}

TEST(CallKernel, OutputsMayBeDroppedAndStartAsZerosEachTime) {
  for (int turn = 0; turn < 3; ++turn) {
    const Tensor bins = histogram({turn, 2})[0];
    EXPECT_TRUE(holds(bins, {turn == 0 ? 1. : 0., turn == 1 ? 1. : 0., turn == 2 ? 2. : 1.}));
    const Tensor halves = histogram({turn, 2})[1];
    EXPECT_TRUE(holds(halves, {turn / 2., 1}));
  }
}

TEST(CallKernel, AnOutputMayBeReadLaterThroughPendingWork) {
  Tensor later;
  Tensor first;
  {
    const auto [bins, halves] = histogram({1, 1});
    first = bins;
    later = halves + 1;
  }
  EXPECT_TRUE(holds(first, {0, 2, 0}));
  EXPECT_TRUE(holds(later, {1.5, 1.5}));
}

TEST(CallKernel, NeverWritesOverItsInput) {
  const Floats values = counting<float>(5000);
  const Floats backwards(values.rbegin(), values.rend());
  Tensor x = asarray(values);
  for (int turn = 0; turn < 3; ++turn) {
    x = reversed(reversed(reversed(x)));
    EXPECT_EQ(x.to_vector<float>(), turn % 2 == 0 ? backwards : values);
  }
  Buffer<float> memory(values);
  eval_into(reversed(as_tensor(memory.span(), {5000})), memory.span());
  EXPECT_EQ(memory.to_vector(), backwards);
}

TEST(CallKernel, ReadsItsInputBeforeALaterWrite) {
  Buffer<float> memory(Floats{1, 2, 3});
  const Tensor y = reversed(as_tensor(memory.span(), {3}));
  reverse_kernel.launch(1, 32, Buffer<float>(3), 1, memory);
  EXPECT_TRUE(holds(y, {3, 2, 1}));
}

TEST(CallKernel, TakesViews) {
  const Kernel copy("copy", [](const TensorView<const float>& x, const TensorView<float>& out) {
    const auto [column, row, unused] = global_index();
    out(row, column) = x(row, column);
  });
  const Tensor x = asarray(counting<float>(12), {3, 4});
  for (const Tensor& view : {slice(x, 0, 1, 3), matrix_transpose(x), flip(x), slice(x, 1, 1, 4, 2),
                             broadcast_to(slice(x, 0, 2, 3), {2, 4})}) {
    const Shape& shape = view.shape();
    const Tensor copied = call_kernel(copy, {shape[1], shape[0]}, 1, view, new_output(shape));
    EXPECT_TRUE(same_bits(copied, view));
    EXPECT_TRUE(same_bits(reversed(reversed(view)), view));
  }
}

TEST(CallKernel, MovesVectorsOfMisalignedMemory) {
  const Kernel copy("vectors", [](View<const float> x, View<float> out) {
    out.store(4 * thread_index().x, x.load(4 * thread_index().x, 4));
  });
  const Buffer<float> memory(counting<float>(9));
  for (const Tensor& x :
       {as_tensor(memory.span().subspan(1), {8}), slice(as_tensor(memory.span(), {9}), 0, 1, 9)}) {
    Buffer<float> out(9);
    eval_into(call_kernel(copy, 1, 2, x, new_output({8}, uninitialized)), out.span().subspan(1));
    EXPECT_EQ(out.to_vector(), counting<float>(9));
  }
}

TEST(CallKernel, TakesEmptyTensors) {
  EXPECT_EQ(reversed(zeros({0, 3})).shape(), (Shape{0, 3}));
  const auto [bins, halves] = histogram({});
  EXPECT_TRUE(holds(bins, {0, 0, 0}));
  EXPECT_EQ(halves.size(), 0);
  EXPECT_TRUE(holds(call_kernel(reverse_kernel, 0, 32, asarray({1.F}), 1, new_output({1})), {0}));
}

TEST(CallKernel, AFaultReachesOnlyTheResultsThatDependOnIt) {
  for (const int bin : {1, 3, 2, 4}) {
    const auto [bins, halves] = histogram({bin});
    const Tensor dependent = halves + 1;
    const Tensor apart = histogram({0})[1] + 1;
    eval(dependent, apart);
    EXPECT_NO_THROW(synchronize());
    EXPECT_TRUE(holds(apart, {1}));
    if (bin < 3) {
      EXPECT_TRUE(holds(dependent, {bin / 2. + 1}));
      continue;
    }
    for (const Tensor& result : {dependent, bins, reversed(halves)}) {
      EXPECT_TRUE(throws<IndexError>([&] { result.to_vector<float>(); },
                                     {"histogram", "index " + std::to_string(bin), "parameter 2"}));
    }
  }
}

TEST(CallKernel, PrintsAndAsserts) {
  const Kernel kernel("talks", [](View<const int> x, View<int> out) {
    device_printf("saw %d\n", x[0]);
    device_assert(x[0] > 0, "positive");
    out[0] = x[0];
  });
  const auto run = [&](int x) { return call_kernel(kernel, 1, 1, asarray({x}), new_output({1})); };
  testing::internal::CaptureStdout();
  const Ints result = run(4).to_vector<int>();
  const testing::AssertionResult fails =
      throws<KernelError>([&] { run(0).item<int>(); }, {"positive"});
  synchronize();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "saw 4\nsaw 0\n");
  EXPECT_EQ(result, Ints{4});
  EXPECT_TRUE(fails);
}

TEST(CallKernel, ChecksItsOperands) {
  EXPECT_TRUE(throws([] { reversed(asarray({1})); }, {"reverse", "parameter 1", "f32", "i32"}));
  EXPECT_TRUE(throws([] { call_kernel(reverse_kernel, 1, 32, ones({1}), 1, new_output({-1})); },
                     {"reverse", "-1"}));
}

TEST(WithGradient, TheRuleReplacesTheComputation) {
  int calls = 0;
  const auto loss = [&](const std::vector<Tensor>& p) {
    const Tensor y = with_gradient(reversed(p[0], 2) + p[1] + p[2], p, [&](const Tensor& gradient) {
      ++calls;
      return std::vector{reversed(gradient, 2), gradient, Tensor()};
    });
    return sum(y * asarray({1.F, 10.F, 100.F}));
  };
  const Tensor x = asarray({1.F, 2.F, 3.F});
  const auto [value, gradients] = value_and_grad(loss)(std::vector{x, x, x});
  EXPECT_TRUE(holds(value, {888}));
  EXPECT_TRUE(holds(gradients[0], {200, 20, 2}));
  EXPECT_TRUE(holds(gradients[1], {1, 10, 100}));
  EXPECT_TRUE(holds(gradients[2], {0, 0, 0}));
  EXPECT_EQ(calls, 1);
}

TEST(WithGradient, AMissingOrWrongRuleIsAnError) {
  const Tensor x = asarray({1.F, 2.F});
  EXPECT_TRUE(throws([&] { grad([](const Tensor& p) { return sum(reversed(p)); })(x); },
                     {"reverse", "no gradient", "with_gradient"}));
  const auto with_rule = [&](const std::vector<Tensor>& answer) {
    grad([&](const Tensor& p) {
      return sum(with_gradient(reversed(p), {p}, [=](const Tensor&) { return answer; }));
    })(x);
  };
  EXPECT_TRUE(throws([&] { with_rule({x, x}); }, {"2 gradients for 1 inputs"}));
  EXPECT_TRUE(throws([&] { with_rule({ones({3})}); }, {"[3]", "[2]"}));
  EXPECT_TRUE(
      holds(grad([](const Tensor& p) { return sum(p * reversed(stop_gradient(p))); })(x), {2, 1}));
}

}  // namespace
}  // namespace kiln::test
