// The peer for tiny-ops and policy-step: LibTorch from C++, with no Python in the way.
// Usage: libtorch-peer DEVICE SEED CASE...

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>
#include <torch/cuda.h>

#include <iostream>

#include "common/latency_problems.hpp"
#include "common/measurement.hpp"

namespace bench {
namespace {

at::Device device = at::kCPU;

template <class T>
at::Tensor upload(const std::vector<T>& values) {
  return at::tensor(at::ArrayRef<T>(values)).to(device, at::kFloat);
}

template <class T>
std::vector<T> download(const at::Tensor& tensor) {
  const at::Tensor host = tensor.cpu().contiguous();
  return {host.data_ptr<T>(), host.data_ptr<T>() + host.numel()};
}

class TinyOps final : public Workload {
 public:
  TinyOps(const Sizes& sizes, RandomData& random) : problem_(sizes, random) {}

  void call() override {
    for (int i = 0; i < TinyOpsProblem::repeats; ++i) x_ = x_ * b_ + a_;
  }

  Checks check() override {
    x_ = upload(problem_.x);
    call();
    return problem_.check(download<float>(x_));
  }

 private:
  TinyOpsProblem problem_;
  at::Tensor x_ = upload(problem_.x), a_ = upload(problem_.a), b_ = upload(problem_.b);
};

class PolicyStep final : public Workload {
 public:
  PolicyStep(const Sizes& sizes, RandomData& random) : problem_(sizes, random) {
    for (const reference::Layer& layer : problem_.mlp) {
      weights_.push_back(upload(layer.weight).view({std::ssize(layer.bias), -1}));
      biases_.push_back(upload(layer.bias));
    }
  }

  void call() override { step(); }

  Checks check() override {
    return problem_.check(download<float>(logits()), [&] { return step(); });
  }

 private:
  at::Tensor logits() {
    const std::int64_t shape[] = {static_cast<std::int64_t>(problem_.batch),
                                  static_cast<std::int64_t>(problem_.inputs)};
    at::Tensor x = at::from_blob(problem_.observations.data(), shape, at::kFloat)
                       .to(device, at::kFloat, /*non_blocking=*/true);
    x = at::linear(x, weights_[0], biases_[0]).relu_();
    x = at::linear(x, weights_[1], biases_[1]).relu_();
    return at::linear(x, weights_[2], biases_[2]);
  }

  std::vector<std::int64_t> step() {
    // What at::multinomial does inside, less the kernels that validate its input.
    const at::Tensor chances = at::softmax(logits(), -1);
    return download<std::int64_t>(chances.div_(at::empty_like(chances).exponential_()).argmax(-1));
  }

  PolicyProblem problem_;
  std::vector<at::Tensor> weights_, biases_;
};

void wait_for_device() {
  if (device.is_cuda()) torch::cuda::synchronize(device.index());
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  if (argc < 4) {
    std::cerr << "usage: " << argv[0] << " DEVICE SEED CASE...\n";
    return 2;
  }
  device = at::Device(argv[1]);
  const WorkloadType types[] = {
      {TinyOpsProblem::name, TinyOpsProblem::size_names, make<TinyOps>},
      {PolicyProblem::name, PolicyProblem::size_names, make<PolicyStep>},
  };

  const c10::InferenceMode inference;
  const auto run_cases = [&](const char* contender) {
    for (int i = 3; i < argc; ++i) {
      nlohmann::json line = measure(types, argv[i], std::stoull(argv[2]), wait_for_device);
      line["contender"] = contender;
      std::cout << line << std::endl;
    }
  };
  run_cases("libtorch");
  if (device.is_cpu()) {
    // For work this small, waking other threads can cost more than it saves.
    at::set_num_threads(1);
    run_cases("libtorch-1-thread");
  }
}
