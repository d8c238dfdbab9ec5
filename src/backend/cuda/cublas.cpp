#include "backend/cuda/cublas.hpp"

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>

#include "core/fail.hpp"

namespace kiln::cuda {
namespace {

using runtime::BlasArguments;

struct CublasApi {
  SharedLibrary library{{"libcublasLt.so.13", "libcublasLt.so.12"},
                        "install cuBLAS from the CUDA toolkit, or choose another MatmulEngine"};
  KILN_IMPORT(cublasLtCreate);
  KILN_IMPORT(cublasLtGetStatusString);
  KILN_IMPORT(cublasLtMatmulDescInit_internal);
  KILN_IMPORT(cublasLtMatmulDescSetAttribute);
  KILN_IMPORT(cublasLtMatrixLayoutInit_internal);
  KILN_IMPORT(cublasLtMatrixLayoutSetAttribute);
  KILN_IMPORT(cublasLtMatmulPreferenceInit_internal);
  KILN_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  KILN_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  KILN_IMPORT(cublasLtMatmul);
};

cudaDataType data_type(DType type) {
  if (is_half(type)) return type == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
  return type == DType::f32 ? CUDA_R_32F : CUDA_R_64F;
}

class Cublas final : public LibraryModule {
 public:
  Cublas() { check(api_.cublasLtCreate(&handle_)); }

  // The library is column-major, so it computes transpose(C) from transpose(B) and transpose(A).
  void launch(CUstream stream, std::span<const std::uint64_t> words) const override {
    BlasArguments call{};
    std::memcpy(&call, words.data(), sizeof call);
    const bool is_f64 = static_cast<DType>(call.type) == DType::f64;
    cublasLtMatmulDescOpaque_t product;
    check(api_.cublasLtMatmulDescInit_internal(&product, sizeof product,
                                               is_f64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                               is_f64 ? CUDA_R_64F : CUDA_R_32F));
    set(api_.cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA,
        call.b.runs_along_depth != 0 ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(api_.cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSB,
        call.a.runs_along_depth != 0 ? CUBLAS_OP_N : CUBLAS_OP_T);

    cublasLtMatmulPreferenceOpaque_t wishes;
    check(api_.cublasLtMatmulPreferenceInit_internal(&wishes, sizeof wishes));
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      set(api_.cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, BlasArguments::workspace_bytes);
    // Parts of the depth must be added in f32, not in the result's type.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    const auto describe = [&](const BlasArguments::Factor& matrix, std::uint64_t lines,
                              std::uint64_t depth, cublasLtMatmulPreferenceAttributes_t alignment) {
      const std::uint64_t offsets = matrix.address | (matrix.pitch | matrix.batch_stride) *
                                                         size_of(static_cast<DType>(call.type));
      wish(alignment, std::uint32_t{1} << std::min(std::countr_zero(offsets), 4));
      return layout_of(call, matrix, lines, depth);
    };
    cublasLtMatrixLayoutOpaque_t b =
        describe(call.b, call.n, call.depth, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
    cublasLtMatrixLayoutOpaque_t a =
        describe(call.a, call.m, call.depth, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
    const BlasArguments::Factor result{call.c, 0, call.n, call.m * call.n};
    cublasLtMatrixLayoutOpaque_t c =
        describe(result, call.n, call.m, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
    describe(result, call.n, call.m, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);

    const cublasLtMatmulAlgo_t algorithm = remembered(call, [&] {
      cublasLtMatmulHeuristicResult_t choice{};
      int found = 0;
      check(api_.cublasLtMatmulAlgoGetHeuristic(handle_, &product, &b, &a, &c, &c, &wishes, 1,
                                                &choice, &found));
      return choice.algo;
    });
    const float one = 1;
    const double wide_one = 1;
    const double zero = 0;
    const auto pointer = [](runtime::Address address) { return std::bit_cast<void*>(address); };
    check(api_.cublasLtMatmul(handle_, &product,
                              is_f64 ? static_cast<const void*>(&wide_one) : &one,
                              pointer(call.b.address), &b, pointer(call.a.address), &a, &zero,
                              pointer(call.c), &c, pointer(call.c), &c, &algorithm,
                              pointer(call.workspace), BlasArguments::workspace_bytes, stream));
  }

 private:
  using Key = std::array<std::uint64_t, sizeof(BlasArguments) / sizeof(std::uint64_t)>;

  /// Choosing takes longer than a small product.
  template <class Choose>
  cublasLtMatmulAlgo_t remembered(BlasArguments call, Choose choose) const {
    for (runtime::Address* address : {&call.a.address, &call.b.address, &call.c, &call.workspace})
      *address %= 16;
    const auto problem = std::bit_cast<Key>(call);
    const std::lock_guard lock(mutex_);
    if (const auto known = choices_.find(problem); known != choices_.end()) return known->second;
    constexpr std::size_t most_choices = 1024;
    if (choices_.size() == most_choices) choices_.clear();
    return choices_.emplace(problem, choose()).first->second;
  }

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS)
      fail<DeviceError>("cuBLASLt failed: {}", api_.cublasLtGetStatusString(status));
  }

  template <class Setter, class Object, class Attribute, class T>
  void set(Setter setter, Object& object, Attribute attribute, T value) const {
    check(setter(&object, attribute, &value, sizeof value));
  }

  cublasLtMatrixLayoutOpaque_t layout_of(const BlasArguments& call,
                                         const BlasArguments::Factor& matrix, std::uint64_t lines,
                                         std::uint64_t depth) const {
    if (matrix.runs_along_depth != 0) std::swap(lines, depth);
    cublasLtMatrixLayoutOpaque_t layout;
    check(api_.cublasLtMatrixLayoutInit_internal(&layout, sizeof layout,
                                                 data_type(static_cast<DType>(call.type)), lines,
                                                 depth, static_cast<std::int64_t>(matrix.pitch)));
    set(api_.cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<std::int32_t>(call.batch));
    set(api_.cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        matrix.batch_stride);
    return layout;
  }

  CublasApi api_;
  cublasLtHandle_t handle_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::map<Key, cublasLtMatmulAlgo_t> choices_;
};

}  // namespace

std::unique_ptr<LibraryModule> open_cublas(const Context& context) {
  const Current cuda(context);
  return std::make_unique<Cublas>();
}

}  // namespace kiln::cuda
