#pragma once

#include <cstdint>

namespace kiln::ir {

enum class Language : std::uint8_t { llvm, cuda, opencl };

/// All that planning and code generation know about a device. Plain data: neither needs the device.
struct Target {
  Language language = Language::llvm;
  /// Threads that run in lockstep and can shuffle: a warp, the 32-bit lanes of a SIMD register,
  /// or 1.
  int subgroup_size = 1;
  /// GPU multiprocessors, or CPU threads. No result on the CPU may depend on it.
  int compute_units = 1;
  int max_block_threads = 1024;
  int shared_memory_bytes = 48 << 10;
  int max_parameter_bytes = 4096;
  /// NVIDIA's compute capability, as in 90, if PTX instructions can be used; otherwise 0.
  int compute_capability = 0;
  bool has_f64 = true;
  /// False also for an OpenCL driver that runs on the CPU, though that gets the GPU's schedules.
  bool is_gpu = false;
  /// AVX-512's instruction for pairs of bf16.
  bool has_bf16_dot = false;
  /// The vendor's library of products may be used.
  bool has_blas = false;
  bool has_64_bit_atomics = true;

  bool is_cpu() const { return language == Language::llvm; }
  /// PTX's `min.NaN`, `max.NaN` and conversion to bf16.
  bool has_sm80_arithmetic() const { return compute_capability >= 80; }
  /// `mma.sync` and `cp.async`.
  bool has_matrix_units() const { return language == Language::cuda && compute_capability >= 80; }
  /// `wgmma`, the copy engine and clusters.
  bool is_hopper() const { return language == Language::cuda && compute_capability == 90; }
  bool has_dependent_launch() const {
    return language == Language::cuda && compute_capability >= 90;
  }
};

}  // namespace kiln::ir
