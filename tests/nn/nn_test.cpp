#include "support/checks.hpp"
#include "support/optimizers.hpp"
#include "support/resources.hpp"

namespace kiln::test {
namespace {

TEST(Linear, StartsUniformWithinPyTorchsBound) {
  const nn::Linear layer(random::key(0), 256, 400);
  EXPECT_EQ(layer.weight.shape(), Shape(400, 256));
  EXPECT_EQ(layer.bias.shape(), Shape(400));
  constexpr double bound = 1.0 / 16;
  for (const Array& values : {download(layer.weight), download(layer.bias)}) {
    EXPECT_LE(host::max_of(host::abs(values).values), bound);
    // 400 draws miss the outer tenth at one end with a probability of 1e-9.
    EXPECT_GT(host::max_of(values.values), 0.9 * bound);
    EXPECT_LT(host::min_of(values.values), -0.9 * bound);
  }
  EXPECT_TRUE(same_bits(layer.weight, nn::Linear(random::key(0), 256, 400).weight));
  EXPECT_FALSE(same_bits(layer.weight, nn::Linear(random::key(1), 256, 400).weight));
}

TEST(Linear, MapsTheLastAxis) {
  Samples samples;
  const Array weight = samples.integers({5, 7});
  const Array bias = samples.integers({5});
  const Array x = samples.integers({2, 3, 7});
  const Array product = host::matmul(x, host::matrix_transpose(weight));
  nn::Linear layer(random::key(0), 7, 5);
  layer.weight = upload(weight);
  layer.bias = upload(bias);
  EXPECT_TRUE(matches(layer(upload(x)), product + bias));
  EXPECT_EQ(layer(zeros({7})).shape(), Shape(5));
  EXPECT_TRUE(throws([&] { layer(zeros({2, 6})); }, {"[2, 6]"}));
  layer.bias = Tensor();
  EXPECT_TRUE(matches(layer(upload(x)), product));
}

/// The error that one update adds to parameters and steps of about 1 or less.
constexpr double update_roundoff = 16 * roundoff;

/// Runs `optimizer` beside copies of `rule`, with a new gradient and rate on each step.
template <class Rule>
void expect_follows(nn::Optimizer&& optimizer, const Rule& rule) {
  constexpr int steps = 20;
  Samples samples;
  std::vector<Rule> expected;
  std::vector<Tensor> parameters;
  for (const Shape& shape : {Shape(7, 5), Shape(5), Shape()}) {
    expected.emplace_back(rule).parameter = samples.uniform(shape);
    parameters.push_back(upload(expected.back().parameter));
  }
  for (int step = 0; step < steps; ++step) {
    optimizer.learning_rate = 0.1 / (1 + step);
    std::vector<Tensor> gradients;
    for (Rule& reference : expected) {
      const Array gradient = samples.uniform(reference.parameter.shape);
      reference.step(gradient, optimizer.learning_rate);
      gradients.push_back(upload(gradient));
    }
    optimizer.step(parameters, gradients);
  }
  EXPECT_EQ(optimizer.steps_taken(), steps);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    EXPECT_TRUE(matches(parameters[i], expected[i].parameter, steps * update_roundoff));
  }
}

TEST(Optimizers, Sgd) { expect_follows(nn::SGD(0), host::Sgd{}); }
TEST(Optimizers, SgdWithMomentum) { expect_follows(nn::SGD(0, 0.9), host::Sgd{.momentum = 0.9}); }
TEST(Optimizers, Adam) { expect_follows(nn::Adam(), host::Adam{}); }

TEST(Optimizers, AdamWithOtherConstants) {
  expect_follows(nn::Adam(0, 0.5, 0.8, 0.1),
                 host::Adam{.beta1 = 0.5, .beta2 = 0.8, .epsilon = 0.1});
}

TEST(Optimizers, RefuseGradientsThatDoNotMatch) {
  std::vector<Tensor> parameters{zeros({2, 3})};
  nn::Adam optimizer;
  EXPECT_TRUE(throws([&] { optimizer.step(parameters, {}); }, {"step"}));
  // This gradient would broadcast.
  EXPECT_TRUE(throws([&] { optimizer.step(parameters, {zeros({3})}); }, {"step", "[2, 3]", "[3]"}));
  EXPECT_EQ(optimizer.steps_taken(), 0);
}

TEST(Optimizers, ChangeNothingWhenOutOfMemory) {
  // Every element of a parameter has the same value, so one number is the reference for all.
  const std::vector<Shape> shapes{{3}, {4 * mebibyte}};
  const auto filled = [&](float value) {
    return std::vector{asarray(std::vector(shapes[0].count(), value)),
                       asarray(std::vector(shapes[1].count(), value))};
  };
  std::vector<Tensor> parameters = filled(1);
  host::Adam expected{.parameter = 1};
  nn::Adam optimizer(0.1);
  const auto expect_state = [&] {
    EXPECT_EQ(optimizer.steps_taken(), expected.steps);
    for (const Tensor& parameter : parameters) {
      EXPECT_TRUE(matches(parameter, host::broadcast_to(expected.parameter, parameter.shape()),
                          expected.steps * update_roundoff));
    }
  };
  // The first step creates the state, and the second may update it in place.
  for (const float gradient : {0.5f, -2.0f}) {
    const std::vector<Tensor> gradients = filled(gradient);
    {
      // While this copy lives, the new parameters need new memory.
      std::vector<Tensor> copy = parameters;
      const MemoryHeadroom headroom(mebibyte);
      EXPECT_TRUE(throws<OutOfMemory>([&] { optimizer.step(parameters, gradients); }));
      copy.clear();
    }
    expect_state();
    optimizer.step(parameters, gradients);
    expected.step(gradient, optimizer.learning_rate);
    expect_state();
  }
}

struct Tied {
  Tensor weight = asarray({1.0F, 2.0F});

  void parameters(ParameterVisitor& visit) {
    visit("encoder", weight);
    visit("decoder", weight);
  }
};

TEST(Optimizers, LeaveACopyOfATensorThatIsListedTwice) {
  Tied model;
  const Tensor before = model.weight;
  nn::SGD(0.5).step(model, Tied());
  EXPECT_TRUE(holds(before, {1, 2}));
  EXPECT_TRUE(holds(model.weight, {0.5, 1}));
}

TEST(Optimizers, RefuseToBeDifferentiatedThrough) {
  const auto after_a_step = [](Tensor x) {
    nn::SGD(0.5).step(x, ones_like(x));
    return sum(x);
  };
  EXPECT_TRUE(throws([&] { grad(after_a_step)(ones({2})); }, {"step", "differentiated"}));
}

struct Classifier {
  nn::Linear hidden{random::key(1), 2, 32};
  nn::Linear output{random::key(2), 32, 2};

  Tensor operator()(const Tensor& x) const { return output(relu(hidden(x))); }
  void parameters(ParameterVisitor& visit) {
    visit("hidden", hidden);
    visit("output", output);
  }
};

struct Trained {
  Classifier model;
  double accuracy;
};

/// Learns whether two coordinates have the same sign, which no linear model can.
Trained learn_quadrants() {
  const Array points = Samples().uniform({256, 2});
  const Array products = host::reduce(points, host::product_of, {1});
  const Tensor x = upload(points);
  const Tensor labels = upload(host::map(products, [](double p) { return p > 0; }), DType::i64);
  const auto loss = [&](const Classifier& model) { return cross_entropy(model(x), labels); };
  Classifier model;
  nn::Adam optimizer(0.02);
  for (int step = 0; step < 200; ++step) optimizer.step(model, grad(loss)(model));
  return {model, mean(argmax(model(x), -1) == labels).item<float>()};
}

TEST(Training, ConvergesAndRepeatsBitForBit) {
  const Trained first = learn_quadrants();
  EXPECT_GT(first.accuracy, 0.95);
  const Trained second = learn_quadrants();
  EXPECT_TRUE(same_bits(first.model.hidden.weight, second.model.hidden.weight));
  EXPECT_TRUE(same_bits(first.model.output.bias, second.model.output.bias));
}

}  // namespace
}  // namespace kiln::test
