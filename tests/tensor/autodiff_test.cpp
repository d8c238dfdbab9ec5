#include "support/checks.hpp"

namespace kiln::test {
namespace {

Tensor sum_of_squares(const Tensor& x) { return sum(x * x); }

struct Affine {
  Tensor scale = asarray({2.0f, 3.0f});
  Tensor shift = asarray({1.0f, 1.0f});

  Tensor operator()(const Tensor& x) const { return x * scale + shift; }
  void parameters(ParameterVisitor& visit) {
    visit("scale", scale);
    visit("shift", shift);
  }
};

struct Chain {
  std::vector<Affine> layers{2};
  Tensor absent;

  void parameters(ParameterVisitor& visit) {
    visit("layers", layers);
    visit("absent", absent);
  }
};

static_assert(Module<Chain> && Parameters<std::vector<Chain>> && !Parameters<std::vector<float>>);

class Autodiff : public testing::Test {
 protected:
  Tensor x = asarray({1.0f, -2.0f});
};

TEST_F(Autodiff, ReturnsTheValueAndTheGradient) {
  const auto [value, gradient] = value_and_grad(sum_of_squares)(x);
  EXPECT_TRUE(matches(value, 5));
  EXPECT_TRUE(holds(gradient, {2, -4}));
  EXPECT_TRUE(holds(x, {1, -2}));
}

TEST_F(Autodiff, PassesExtraValuesAndArgumentsThrough) {
  const auto function = [](const Tensor& p, const Tensor& factor, int tag) {
    return std::tuple(sum(p * factor), p + 1, tag);
  };
  const auto [results, gradient] = value_and_grad(function)(x, x, 7);
  EXPECT_TRUE(matches(std::get<0>(results), 5));
  EXPECT_TRUE(holds(std::get<1>(results), {2, -1}));
  EXPECT_EQ(std::get<2>(results), 7);
  // The second argument is a constant, although it is the same tensor.
  EXPECT_TRUE(holds(gradient, {1, -2}));
}

TEST_F(Autodiff, TellsRepeatedAndUnusedInputsApart) {
  const std::vector<Tensor> gradients =
      grad([](const std::vector<Tensor>& p) { return sum(p[0] * 3 + p[1]); })(std::vector{x, x, x});
  EXPECT_TRUE(holds(gradients[0], {3, 3}));
  EXPECT_TRUE(holds(gradients[1], {1, 1}));
  EXPECT_TRUE(matches(gradients[2], {{2}, {0, 0}}));
}

TEST_F(Autodiff, StopsWhereAsked) {
  EXPECT_TRUE(holds(grad([](const Tensor& p) { return sum(p * stop_gradient(p)); })(x), {1, -2}));
}

TEST_F(Autodiff, SurvivesAReadInsideTheFunction) {
  const auto function = [](const Tensor& p) {
    const Tensor total = sum_of_squares(p);
    return total.item<float>() > 1 ? total * total : total;
  };
  EXPECT_TRUE(holds(grad(function)(x), {20, -40}));
}

TEST_F(Autodiff, GivesAGradientTheDTypeOfItsInput) {
  const auto function = [&](const Tensor& p) { return sum(p * x); };
  EXPECT_TRUE(holds(grad(function)(astype(x, DType::bf16)), DType::bf16, {1, -2}));
}

TEST_F(Autodiff, FollowsPyTorchAtKinksAndZeros) {
  const auto function = [](const std::vector<Tensor>& p) {
    return sum(relu(p[0]) + abs(p[1]) + pow(p[2], 2.0)) + max(p[3]) + prod(p[4]);
  };
  const Tensor origin = asarray({0.0f, 0.0f});
  const std::vector<Tensor> gradients =
      grad(function)(std::vector{origin, origin, origin, origin, asarray({0.0f, 3.0f})});
  eval(gradients);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(holds(gradients[i], {0, 0})) << "input " << i;
  EXPECT_TRUE(holds(gradients[3], {0.5, 0.5}));
  EXPECT_TRUE(holds(gradients[4], {3, 0}));
}

TEST_F(Autodiff, Nests) {
  const auto quartic = [](const Tensor& p) { return p * p * p * p; };
  EXPECT_TRUE(matches(grad(grad(grad(quartic)))(upload(2)), 48));
  // d/da (a * d/db (a * b)) is 2a only if the inner derivative keeps `a` apart from `b`.
  const auto outer = [](const Tensor& a) {
    return a * grad([&](const Tensor& b) { return a * b; })(a);
  };
  EXPECT_TRUE(matches(grad(outer)(upload(3)), 6));
}

TEST_F(Autodiff, TreatsAValueFromAnEarlierCallAsAConstant) {
  const auto function = [](const Tensor& p) { return std::pair(sum_of_squares(p), p * 2); };
  const Tensor doubled = value_and_grad(function)(x).first.second;
  EXPECT_TRUE(holds(grad([&](const Tensor& p) { return sum(p * doubled); })(x), {2, -4}));
}

TEST_F(Autodiff, RecoversFromAnException) {
  const auto failing = [](const Tensor& p) -> Tensor { return sum(p * p + zeros({3})); };
  EXPECT_TRUE(throws([&] { grad(failing)(x); }, {"add"}));
  EXPECT_TRUE(holds(grad(sum_of_squares)(x), {2, -4}));
}

TEST_F(Autodiff, RefusesWhatHasNoGradient) {
  EXPECT_TRUE(throws([&] { grad([](const Tensor& p) { return p * 2; })(x); }, {"grad", "[2]"}));
  EXPECT_TRUE(throws([] { grad(sum_of_squares)(asarray({1, 2})); }, {"grad", "i32"}));
}

TEST_F(Autodiff, NamesTheParametersOfAModule) {
  Chain chain;
  std::vector<std::string> names;
  EXPECT_EQ(ParameterVisitor::collect(chain, &names).back(), &chain.layers[1].shift);
  EXPECT_EQ(names, (std::vector<std::string>{"layers.0.scale", "layers.0.shift", "layers.1.scale",
                                             "layers.1.shift"}));
}

TEST_F(Autodiff, ReturnsAModuleOfGradients) {
  const auto loss = [&](const Chain& chain) { return sum(chain.layers[1](chain.layers[0](x))); };
  const auto [value, gradients] = value_and_grad(loss)(Chain());
  eval(value, gradients);
  EXPECT_TRUE(matches(value, -7));
  EXPECT_TRUE(holds(gradients.layers[0].scale, {2, -6}));
  EXPECT_TRUE(holds(gradients.layers[0].shift, {2, 3}));
  EXPECT_TRUE(holds(gradients.layers[1].scale, {3, -5}));
  EXPECT_TRUE(holds(gradients.layers[1].shift, {1, 1}));
  EXPECT_FALSE(gradients.absent.has_value());
}

TEST_F(Autodiff, RefusesAFunctionThatIgnoresItsModule) {
  // Using the captured module instead of the argument would train nothing, silently.
  const Affine model;
  EXPECT_TRUE(throws([&] { grad([&](const Affine&) { return sum(model(x)); })(model); }, {"grad"}));
}

}  // namespace
}  // namespace kiln::test
