#pragma once

#include <cstddef>
#include <string>

#include "ir/kernel.hpp"
#include "ir/target.hpp"

namespace kiln::codegen {

inline constexpr const char* entry_point = "kiln_kernel";

/// Past this, a CUDA launch must ask for the shared memory.
inline constexpr int most_static_shared_bytes = 48 << 10;

struct Source {
  std::string text;
  /// Bytes that a CPU thread must provide for values that live across barriers.
  std::size_t spill_bytes = 0;
};

/// CUDA C++ or OpenCL C. In OpenCL each buffer is two arguments: the memory and a byte offset.
Source generate_c(const ir::Kernel& kernel, const ir::Target& target);

/// LLVM IR for x86-64 with one subgroup in each SIMD vector. The entry point runs a range of
/// blocks: `void(const uint64_t* arguments, void* shared, void* spill, int32_t first, int32_t
/// last)`.
Source generate_llvm(const ir::Kernel& kernel, const ir::Target& target);

inline Source generate(const ir::Kernel& kernel, const ir::Target& target) {
  return target.is_cpu() ? generate_llvm(kernel, target) : generate_c(kernel, target);
}

}  // namespace kiln::codegen
