#include "support/checks.hpp"
#include "support/optimizers.hpp"
#include "support/resources.hpp"

namespace kiln::test {
namespace {

/// A few size classes, each with a few patterns of inputs that die.
constexpr std::uint64_t a_handful = 16;

/// Least squares through a linear layer, with the gradient worked out by hand.
struct HostRegression {
  host::Sgd weight;
  host::Sgd bias;

  double step(const Array& x, const Array& y, double rate) {
    const Array residual =
        host::matmul(x, host::matrix_transpose(weight.parameter)) + bias.parameter - y;
    const Array slope = residual * (2 / static_cast<double>(residual.values.size()));
    weight.step(host::matmul(host::matrix_transpose(slope), x), rate);
    bias.step(host::reduce(slope, host::sum_of, {0}), rate);
    return host::mean_of((residual * residual).values);
  }
};

TEST(Replay, FollowsNewBatchesAndRatesAndKeepsOldResults) {
  constexpr int steps = 300;
  constexpr double momentum = 0.5;
  nn::Linear model(random::key(0), 5, 3);
  nn::SGD optimizer(0, momentum);
  HostRegression reference{{download(model.weight), momentum}, {download(model.bias), momentum}};
  const auto loss_and_gradients =
      value_and_grad([](const nn::Linear& layer, const Tensor& x, const Tensor& y) {
        return mean(square(layer(x) - y));
      });

  Samples samples;
  std::vector<std::pair<Tensor, Array>> kept;
  const Stats start = stats();
  for (int step = 0; step < steps; ++step) {
    const int length = 17 + samples.below(32);
    const Array x = samples.uniform({length, 5});
    const Array y = samples.uniform({length, 3});
    optimizer.learning_rate = 0.2 / (1 + 0.01 * step);
    const auto [loss, gradients] = loss_and_gradients(model, upload(x), upload(y));
    optimizer.step(model, gradients);
    const double expected_loss = reference.step(x, y, optimizer.learning_rate);
    if (step % 7 == 0) kept.emplace_back(loss, expected_loss);
    if (step % 11 == 0) kept.emplace_back(model.weight, reference.weight.parameter);
  }
  EXPECT_LE(since(start).plans_built, a_handful);
  EXPECT_GE(since(start).plans_replayed, steps - 2 * a_handful);

  // Each step shrinks earlier errors, so they at most add up.
  constexpr double tolerance = steps * 4 * roundoff;
  EXPECT_TRUE(matches(model.weight, reference.weight.parameter, tolerance));
  EXPECT_TRUE(matches(model.bias, reference.bias.parameter, tolerance));
  for (const auto& [result, expected] : kept) EXPECT_TRUE(matches(result, expected, tolerance));
}

TEST(Replay, FollowsNewOffsets) {
  const Array data = Samples().integers({100, 7});
  const Tensor stored = upload(data);
  const Stats start = stats();
  for (int first = 0; first < 90; ++first) {
    EXPECT_TRUE(matches(sum(slice(stored, 0, first, first + 10), 0),
                        host::reduce(host::slice(data, 0, first, first + 10), host::sum_of, {0})));
  }
  EXPECT_LE(since(start).plans_built, a_handful);
}

TEST(Replay, TellsAliasedInputsFromDistinctOnes) {
  const Tensor x = asarray({1.0f, 2.0f});
  const Tensor y = asarray({10.0f, 20.0f});
  for (int run = 0; run < 4; ++run) {
    EXPECT_TRUE(holds(x * x - y, {-9, -16}));
    EXPECT_TRUE(holds(x * y - y, {0, 20}));
    EXPECT_TRUE(holds(x * y - x, {9, 38}));
  }
}

TEST(Replay, TellsEqualSizesAndScalarsFromUnequalOnes) {
  // A plan made where the numbers happen to coincide must not come to rely on it.
  for (const auto& [rows, columns] : {std::pair(6, 6), {6, 6}, {6, 6}, {6, 7}, {7, 6}, {6, 1}}) {
    const Array x = host::iota({rows, columns});
    EXPECT_TRUE(matches(sum(upload(x) * rows + columns, 1),
                        host::reduce(x * rows + columns, host::sum_of, {1})));
  }
}

TEST(Replay, GivesTheSameBitsAsTheFirstRun) {
  Samples samples;
  const Tensor x = upload(samples.uniform({5, 100'003}));
  const auto compute = [&] {
    std::vector<Tensor> results{sum(x), matmul(x, matrix_transpose(x))};
    eval(results);
    return results;
  };
  const std::vector<Tensor> first = compute();
  for (int run = 0; run < 10; ++run) {
    const std::vector<Tensor> again = compute();
    EXPECT_TRUE(same_bits(again[0], first[0]));
    EXPECT_TRUE(same_bits(again[1], first[1]));
  }
}

TEST(Recompiling, NeverForANewScalar) {
  Array expected = host::iota({50});
  const Array slope = Samples().integers({50});
  const Tensor gradient = upload(slope);
  Tensor x = upload(expected);
  Stats after_first_step;
  // The rates pass through -1, 0, 1 and 2, which invite special cases.
  for (int step = 0; step < 100; ++step) {
    const double rate = (step - 10) * 0.25;
    x = x - rate * gradient;
    eval(x);
    expected = expected - rate * slope;
    if (step == 0) after_first_step = stats();
  }
  EXPECT_EQ(since(after_first_step).kernels_loaded, 0U);
  EXPECT_EQ(since(after_first_step).plans_built, 0U);
  EXPECT_TRUE(matches(x, expected));
}

TEST(Recompiling, SettlesOverAThousandLengths) {
  const Stats start = stats();
  for (int length = 1; length <= 1000; ++length) {
    ASSERT_TRUE(matches(sum(upload(host::iota({length})) * 2 + 1), length * length));
  }
  EXPECT_LE(since(start).kernels_loaded, a_handful);
  EXPECT_LE(since(start).plans_built, a_handful);
}

}  // namespace
}  // namespace kiln::test
