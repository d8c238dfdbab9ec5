#include "backend/cuda/nvrtc.hpp"
#include "codegen/codegen.hpp"
#include "lang/statements.hpp"
#include "support/checks.hpp"

namespace kiln::test {
namespace {

TEST(Dump, GetsPtxFromNvrtcWithoutAGpu) {
#ifdef KILN_HAS_CUDA
  try {
    cuda::nvrtc_version();
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
  const ir::Target target{.language = ir::Language::cuda,
                          .subgroup_size = 32,
                          .compute_capability = 90,
                          .is_gpu = true};
  const ir::Kernel kernel = lang::trace("store", target, 32, [] {
    lang::Array::parameter(DType::i32).store(lang::thread_index(), 7);
  });
  const std::string ptx = cuda::compile_to_ptx(codegen::generate(kernel, target).text, 90);
  EXPECT_TRUE(mentions(ptx, {".target sm_90a", ".entry kiln_kernel", "st.global"}));
  EXPECT_EQ(ptx.find('\0'), std::string::npos);
#else
  GTEST_SKIP() << "built without the CUDA toolkit";
#endif
}

}  // namespace
}  // namespace kiln::test
