// Trains a small network on Fashion-MNIST. Usage: fashion-mnist [DATA_FOLDER]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <kiln/kiln.hpp>
#include <numeric>
#include <random>

#include "dataset.hpp"

using namespace kiln;

struct Network {
  nn::Linear first{random::key(1), 784, 256};
  nn::Linear second{random::key(2), 256, 128};
  nn::Linear last{random::key(3), 128, 10};

  Tensor operator()(const Tensor& images) const { return last(relu(second(relu(first(images))))); }

  void parameters(ParameterVisitor& visit) {
    visit("first", first);
    visit("second", second);
    visit("last", last);
  }
};

Tensor loss_of(const Network& network, const Tensor& images, const Tensor& labels) {
  return cross_entropy(network(images), labels);
}

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const Dataset train = load_dataset(folder, "train");
  const Dataset test = load_dataset(folder, "t10k");
  std::printf("training on %s (%s)\n", default_device().id().c_str(),
              default_device().info().name.c_str());

  const int epochs = 5;
  const int batch_size = 128;
  Network network;
  nn::Adam adam;
  std::vector<int> order(train.labels.size());
  std::iota(order.begin(), order.end(), 0);

  for (int epoch = 1; epoch <= epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    std::shuffle(order.begin(), order.end(), std::mt19937(epoch));
    const Tensor shuffled = asarray(order);
    adam.learning_rate = 2e-3 * (epochs + 1 - epoch) / epochs;
    Tensor total_loss = asarray({0.0F});
    int steps = 0;
    for (int first = 0; first < shuffled.size(); first += batch_size, ++steps) {
      const Tensor batch = slice(shuffled, 0, first, first + batch_size);
      auto [loss, gradients] =
          value_and_grad(loss_of)(network, take(train.images, batch, 0), take(train.labels, batch));
      total_loss += loss;
      adam.step(network, gradients);
    }
    const double mean_loss = total_loss.item<float>() / static_cast<double>(steps);
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    std::printf("epoch %d of %d: loss %.3f, %.0f us per step\n", epoch, epochs, mean_loss,
                time.count() / steps);
    std::fflush(stdout);
  }
  const Tensor accuracy = mean(argmax(network(test.images), -1) == test.labels);
  std::printf("test accuracy: %.1f%%\n", 100 * accuracy.item<float>());
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
