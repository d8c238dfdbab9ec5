#include <kiln/kiln.hpp>

#include "common/latency_problems.hpp"
#include "workloads/mlp.hpp"
#include "workloads/tolerance.hpp"
#include "workloads/workloads.hpp"

namespace bench {
namespace {

using namespace kiln;

class TinyOps final : public Workload {
 public:
  TinyOps(const Sizes& sizes, RandomData& random) : problem_(sizes, random) {}

  void call() override {
    for (int i = 0; i < TinyOpsProblem::repeats; ++i) x_ = x_ * b_ + a_;
    eval(x_);
  }

  Checks check() override {
    x_ = asarray(problem_.x);
    call();
    return problem_.check(x_.to_vector<float>());
  }

 private:
  TinyOpsProblem problem_;
  Tensor x_ = asarray(problem_.x), a_ = asarray(problem_.a), b_ = asarray(problem_.b);
};

class PolicyStep final : public Workload {
 public:
  PolicyStep(const Sizes& sizes, RandomData& random) : problem_(sizes, random) {}

  void call() override { step(); }

  Checks check() override {
    return problem_.check(
        logits().to_vector<float>(), [&] { return step(); }, f32_product_tolerance());
  }

 private:
  Tensor logits() const {
    return policy_(asarray(problem_.observations, {problem_.batch, problem_.inputs}));
  }

  std::vector<std::int64_t> step() {
    return random::categorical(random::fold_in(key_, steps_++), logits()).to_vector<std::int64_t>();
  }

  PolicyProblem problem_;
  Mlp policy_{problem_.mlp};
  random::Key key_ = random::key(0);
  std::uint64_t steps_ = 0;
};

}  // namespace

std::vector<WorkloadType> latency_workloads() {
  return {
      {TinyOpsProblem::name, TinyOpsProblem::size_names, make<TinyOps>},
      {PolicyProblem::name, PolicyProblem::size_names, make<PolicyStep>},
  };
}

}  // namespace bench
