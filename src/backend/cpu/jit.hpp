#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "backend/cpu/code_space.hpp"
#include "backend/cpu/llvm_api.hpp"

namespace kiln::cpu {

/// Compiles LLVM IR for the host, and links the result into the process.
class Jit {
 public:
  Jit();

  /// 32-bit lanes in the widest SIMD register in use.
  int lanes() const { return lanes_; }
  /// Intel's is slower than converting and using FMA.
  bool has_fast_bf16_dot() const {
    return lanes_ == 16 && features_.find("+avx512bf16") != std::string::npos &&
           __builtin_cpu_is("amd") != 0;
  }
  /// As in `LLVM 16.0.6`.
  const std::string& version() const { return version_; }
  std::string identity() const;

  /// The kernel's symbol, a newline, and an object file.
  std::string compile(const std::string& source) const;
  /// The same code as text.
  std::string assembly(const std::string& source) const;
  /// The address of the kernel, which stays loaded.
  std::uint64_t load(const std::string& binary);

 private:
  static void* create_linker(void* jit, void* session, const char* triple);
  std::string emit(const std::string& source, int file_type) const;
  std::string take_message(char* message) const;
  void check(void* error, const char* action) const;

  LlvmApi llvm_;
  CodeSpace code_;
  std::string version_;
  std::string cpu_;
  std::string features_;
  int lanes_;
  void* target_ = nullptr;
  void* linker_ = nullptr;
  std::mutex mutex_;
};

}  // namespace kiln::cpu
