#include <algorithm>
#include <kiln/kiln.hpp>
#include <string>

#include "workloads/mlp.hpp"
#include "workloads/reference_training.hpp"
#include "workloads/tolerance.hpp"
#include "workloads/workloads.hpp"

namespace bench {
namespace {

using namespace kiln;

/// Low, so that timing does not learn its one batch by heart and end on denormal gradients.
constexpr double learning_rate = 1e-5;

Tensor loss_of(const Mlp& model, const Tensor& inputs, const Tensor& labels) {
  return cross_entropy(model(inputs), labels);
}

/// Checks each tensor of `actual` against `expected`, measuring both from `origin` if given.
void check_parameters(const std::string& what, Mlp actual, const reference::Mlp& expected,
                      const reference::Mlp* origin, double tolerance, Checks& checks) {
  std::vector<std::string> names;
  const std::vector<Tensor*> tensors = ParameterVisitor::collect(actual, &names);
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    const auto part = t % 2 == 0 ? &reference::Layer::weight : &reference::Layer::bias;
    const reference::Values& wanted = expected[t / 2].*part;
    const std::vector<float> values = tensors[t]->to_vector<float>();
    RelativeError error;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const double start = origin != nullptr ? ((*origin)[t / 2].*part)[i] : 0;
      error.add(values.at(i) - start, wanted[i] - start);
    }
    checks.push_back({what + " of " + names[t], error.value(), tolerance});
  }
}

class TrainingStep final : public Workload {
 public:
  TrainingStep(const Sizes& sizes, RandomData& random)
      : batch_(sizes[0]),
        initial_(reference::random_mlp(std::span(sizes).subspan(1), random)),
        random_(random) {
    std::vector<std::int64_t> labels(batch_);
    for (std::int64_t& label : labels)
      label = static_cast<std::int64_t>(random_.below(sizes.back()));
    upload_batch(random_.normal(batch_ * sizes[1]), labels);
  }

  void call() override {
    auto [loss, gradients] = value_and_grad(loss_of)(model_, inputs_, labels_);
    optimizer_.step(model_, gradients);
    // The peers compute the loss too, so it may not stay pending.
    loss_ = loss;
    eval(loss_);
  }

  /// Starts again from the initial network, and follows the first steps in double precision.
  Checks check() override {
    constexpr int checked_steps = 3;
    // TF32's rounding flips the derivatives of ReLUs near zero, far beyond its own error.
    const bool is_tf32 = matmul_options().allow_tf32;
    const double gradient_tolerance = is_tf32 ? 0.1 : 1e-3;
    // Adam's first update is nearly the gradient's sign, which rounding decides for tiny ones.
    const double update_tolerance = is_tf32 ? 0.4 : 2e-2;

    const std::vector<reference::Example> batch = upload_checkable_batch();
    model_ = Mlp(initial_);
    optimizer_ = nn::Adam(learning_rate);
    const Mlp first_gradient = grad(loss_of)(model_, inputs_, labels_);
    eval(first_gradient);

    reference::Mlp expected = initial_;
    reference::Adam adam(expected, learning_rate);
    RelativeError loss_error;
    Checks checks;
    for (int step = 0; step < checked_steps; ++step) {
      const auto [loss, gradient] = reference::loss_and_gradient(expected, batch);
      adam.step(expected, gradient);
      call();
      loss_error.add(loss_.item<float>(), loss);
      if (step > 0) continue;
      check_parameters("gradient", first_gradient, gradient, nullptr, gradient_tolerance, checks);
      check_parameters("update", model_, expected, &initial_, update_tolerance, checks);
    }
    checks.insert(checks.begin(), {"losses", loss_error.value(), f32_product_tolerance()});
    return checks;
  }

 private:
  void upload_batch(const std::vector<float>& inputs, const std::vector<std::int64_t>& labels) {
    inputs_ = asarray(inputs, {batch_, initial_.front().inputs()});
    labels_ = asarray(labels);
  }

  /// A batch of the timed shape. For a wide network it repeats a few examples in random order,
  /// which keeps the reference cheap and exact while Kiln runs the kernels that were timed.
  std::vector<reference::Example> upload_checkable_batch() {
    constexpr std::size_t affordable_products = 100'000'000;
    constexpr std::size_t fewest_examples = 4;
    std::size_t weights = 0;
    for (const reference::Layer& layer : initial_) weights += layer.weight.size();
    const std::size_t distinct = std::max(affordable_products / weights, fewest_examples);

    std::vector<reference::Example> examples;
    std::vector<float> inputs;
    std::vector<std::int64_t> labels;
    for (std::size_t row = 0; row < batch_; ++row) {
      reference::Example& example =
          row < distinct ? examples.emplace_back(reference::random_example(initial_, random_))
                         : examples[random_.below(distinct)];
      ++example.copies;
      inputs.insert(inputs.end(), example.input.begin(), example.input.end());
      labels.push_back(static_cast<std::int64_t>(example.label));
    }
    upload_batch(inputs, labels);
    return examples;
  }

  std::size_t batch_;
  reference::Mlp initial_;
  RandomData random_;
  Mlp model_{initial_};
  nn::Adam optimizer_{learning_rate};
  Tensor inputs_, labels_, loss_;
};

}  // namespace

std::vector<WorkloadType> training_workloads() {
  constexpr std::string_view size_names = "BATCHxINPUTSxHIDDENxHIDDENxCLASSES";
  return {
      {"train-small", size_names, make<TrainingStep>},
      {"train-wide", size_names, make<TrainingStep>},
  };
}

}  // namespace bench
