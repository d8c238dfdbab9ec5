// Planning and code generation need no device, so NVRTC can check the CUDA source anywhere.
#include <future>

#include "backend/cuda/nvrtc.hpp"
#include "graph/plan.hpp"
#include "support/checks.hpp"

namespace kiln::test {
namespace {

class CudaSource : public testing::Test {
 protected:
  void SetUp() override {
#ifdef KILN_HAS_CUDA
    try {
      cuda::nvrtc_version();
    } catch (const DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
#else
    GTEST_SKIP() << "built without the CUDA toolkit";
#endif
  }

  /// Plans `results` for an A100 and an H100, and compiles each kernel. Returns how many there are.
  static std::size_t compile(const std::vector<Tensor>& results) {
    std::vector<graph::Node*> targets;
    targets.reserve(results.size());
    for (const Tensor& result : results) targets.push_back(result.view().node.get());
    const graph::Signature signature = graph::signature_of(targets);
    const auto compile_for = [&](int capability, int multiprocessors) {
      const ir::Target target{.language = ir::Language::cuda,
                              .subgroup_size = 32,
                              .compute_units = multiprocessors,
                              .shared_memory_bytes = (capability == 90 ? 227 : 99) << 10,
                              .compute_capability = capability,
                              .is_gpu = true};
      graph::Plan plan;
      const std::vector<ir::Kernel> kernels = graph::make_plan(signature, target, plan);
#ifdef KILN_HAS_CUDA
      for (const ir::Kernel& kernel : kernels) {
        EXPECT_TRUE(cuda::compile_to_cubin(codegen::generate(kernel, target).text, capability)
                        .starts_with("\177ELF"))
            << kernel.name;
      }
#endif
      return kernels.size();
    };
    std::future<std::size_t> ampere = std::async(std::launch::async, compile_for, 80, 108);
    const std::size_t hopper = compile_for(90, 132);
    return std::max(hopper, ampere.get());
  }

  static Tensor stored(const Shape& shape, DType type = DType::f32) {
    Tensor x = zeros(shape, type);
    eval(x);
    return x;
  }
};

TEST_F(CudaSource, OfEveryFunctionAndType) {
  for (const DType type : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Tensor x = stored({1 << 17}, type);
    const Tensor transcendental =
        sin(cos(erf(gelu(log1p(expm1(log(exp(tanh(sigmoid(pow(x, x)))))))))));
    EXPECT_EQ(compile({round(trunc(ceil(floor(sign(abs(rsqrt(transcendental))))))) % clip(x, 0, 1) +
                       random::normal(random::key(0), x.shape(), type)}),
              1U);
  }
  for (const DType type : {DType::i8, DType::u16, DType::i32, DType::u64}) {
    const Tensor x = stored({1 << 17}, type);
    EXPECT_EQ(compile({where(!(x < 3), pow(x, x), floor_divide(~x ^ x, x) * -x), x > 1}), 1U);
  }
}

TEST_F(CudaSource, OfRowsColumnsAndTransposes) {
  const Tensor x = stored({2048, 4096});
  EXPECT_EQ(compile({softmax(x)}), 1U);
  EXPECT_EQ(compile({layer_norm(x + flip(x))}), 1U);
  EXPECT_EQ(compile({softmax(x, 0)}), 3U);
  EXPECT_EQ(compile({sum(x), argmax(x)}), 2U);
  EXPECT_EQ(compile({contiguous(matrix_transpose(x))}), 1U);
}

TEST_F(CudaSource, OfProducts) {
  for (const DType type : {DType::f32, DType::bf16, DType::f64, DType::i32}) {
    const Tensor a = stored({2048, 32}, type);
    EXPECT_EQ(compile({relu(matmul(a, matrix_transpose(a)) + 1)}), 1U);
  }
  // On tensor cores, with the passes that split each factor.
  const Tensor square = stored({2048, 2048});
  EXPECT_LE(compile({gelu(matmul(square, square))}), 9U);
}

TEST_F(CudaSource, OfATrainingStep) {
  const std::vector<Tensor> weights{stored({1000, 64}), stored({64, 10})};
  const Tensor ids = stored({128}, DType::i32);
  const auto [loss, gradients] = value_and_grad([&](const std::vector<Tensor>& p) {
    return cross_entropy(matmul(take(p[0], ids, 0), p[1]), ids);
  })(weights);
  EXPECT_LE(compile({loss, weights[0] - gradients[0], weights[1] - gradients[1]}), 7U);
}

}  // namespace
}  // namespace kiln::test
