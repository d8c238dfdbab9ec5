#include "backend/cpu/jit.hpp"

// This header of glibc's may name C's bool, which only GCC also knows in C++.
#if defined(__clang__) && !defined(_Bool)
#define _Bool bool  // NOLINT(bugprone-reserved-identifier)
#endif
#include <sys/platform/x86.h>

#include <cstring>
#include <memory>

#include "codegen/codegen.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"

namespace kiln::cpu {
namespace {

constexpr const char* triple = "x86_64-pc-linux-gnu";
constexpr const char* passes = "default<O2>";
// Values of LLVMCodeGenOptLevel, LLVMRelocMode, LLVMCodeModel and LLVMCodeGenFileType.
constexpr int default_level = 2;
constexpr int position_independent = 2;
constexpr int small_code_model = 3;
constexpr int assembly_file = 0;
constexpr int object_file = 1;

using Owned = std::unique_ptr<void, void (*)(void*)>;

/// Asks glibc, so that `GLIBC_TUNABLES` narrows Kiln's kernels along with libmvec.
int host_lanes() {
  if (CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512DQ)) return 16;
  return CPU_FEATURE_ACTIVE(AVX2) ? 8 : 4;
}

/// All kernels share one symbol table, so each is named after its source.
std::string symbol_of(const std::string& source) { return "kiln_" + digest(source).hex(); }

}  // namespace

Jit::Jit() : lanes_(host_lanes()) {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  llvm_.LLVMGetVersion(&major, &minor, &patch);
  version_ = fmt::format("LLVM {}.{}.{}", major, minor, patch);
  llvm_.LLVMInitializeX86TargetInfo();
  llvm_.LLVMInitializeX86Target();
  llvm_.LLVMInitializeX86TargetMC();
  llvm_.LLVMInitializeX86AsmPrinter();
  llvm_.LLVMInitializeX86AsmParser();
  // An LLVM older than the CPU calls it "generic", but still reads its features.
  cpu_ = take_message(llvm_.LLVMGetHostCPUName());
  features_ = take_message(llvm_.LLVMGetHostCPUFeatures());
  if (lanes_ < 16) features_ += lanes_ == 8 ? ",-avx512f" : ",-avx2";

  char* message = nullptr;
  if (llvm_.LLVMGetTargetFromTriple(triple, &target_, &message) != 0)
    fail<DeviceError>("{}: {}", version_, take_message(message));
  void* builder = llvm_.LLVMOrcCreateLLJITBuilder();
  llvm_.LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_linker, this);
  check(llvm_.LLVMOrcCreateLLJIT(&linker_, builder), "starting the JIT");
  // libmvec brings libm and libc with it.
  void* generator = nullptr;
  check(llvm_.LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&generator, "libmvec.so.1", 0,
                                                                nullptr, nullptr),
        "opening glibc's libmvec");
  llvm_.LLVMOrcJITDylibAddGenerator(llvm_.LLVMOrcLLJITGetMainJITDylib(linker_), generator);
}

// LLVM 17's default linker would work only if LLVM's own symbols were global to the process.
void* Jit::create_linker(void* jit, void* session, const char* /*triple*/) {
  Jit& self = *static_cast<Jit*>(jit);
  const auto allocate = [](void* space, std::uintptr_t bytes, unsigned alignment,
                           auto... /*about*/) {
    return static_cast<CodeSpace*>(space)->allocate(bytes, alignment);
  };
  const auto seal = [](void* space, char** message) {
    if (static_cast<CodeSpace*>(space)->seal()) return 0;
    *message = strdup("the system does not allow generated code to run");
    return 1;
  };
  const auto nothing = [](void*) {};
  return self.llvm_.LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
      session, &self.code_, [](void* space) { return space; }, nothing, allocate, allocate, seal,
      nothing);
}

std::string Jit::identity() const {
  return fmt::format("{} {} {} {}", version_, passes, cpu_, features_);
}

std::string Jit::take_message(char* message) const {
  std::string text = message;
  llvm_.LLVMDisposeMessage(message);
  return text;
}

void Jit::check(void* error, const char* action) const {
  if (error == nullptr) return;
  const std::unique_ptr<char, void (*)(char*)> message(llvm_.LLVMGetErrorMessage(error),
                                                       llvm_.LLVMDisposeErrorMessage);
  fail<DeviceError>("{} failed in {}: {}", version_, action, message.get());
}

std::string Jit::compile(const std::string& source) const {
  return symbol_of(source) + '\n' + emit(source, object_file);
}

std::string Jit::assembly(const std::string& source) const { return emit(source, assembly_file); }

std::string Jit::emit(const std::string& source, int file_type) const {
  std::string text = source;
  text.replace(text.find(codegen::entry_point), std::string_view(codegen::entry_point).size(),
               symbol_of(source));

  const Owned context(llvm_.LLVMContextCreate(), llvm_.LLVMContextDispose);
  void* module = nullptr;
  char* message = nullptr;
  void* input = llvm_.LLVMCreateMemoryBufferWithMemoryRangeCopy(text.data(), text.size(), "kernel");
  if (llvm_.LLVMParseIRInContext(context.get(), input, &module, &message) != 0) {
    fail<InternalError>("{} rejects a generated kernel: {}", version_, take_message(message));
  }
  const Owned machine(
      llvm_.LLVMCreateTargetMachine(target_, triple, cpu_.c_str(), features_.c_str(), default_level,
                                    position_independent, small_code_model),
      llvm_.LLVMDisposeTargetMachine);
  const Owned layout(llvm_.LLVMCreateTargetDataLayout(machine.get()), llvm_.LLVMDisposeTargetData);
  llvm_.LLVMSetTarget(module, triple);
  llvm_.LLVMSetModuleDataLayout(module, layout.get());

  // Kernels arrive vectorised and unrolled.
  const Owned options(llvm_.LLVMCreatePassBuilderOptions(), llvm_.LLVMDisposePassBuilderOptions);
  llvm_.LLVMPassBuilderOptionsSetLoopVectorization(options.get(), 0);
  llvm_.LLVMPassBuilderOptionsSetLoopInterleaving(options.get(), 0);
  llvm_.LLVMPassBuilderOptionsSetLoopUnrolling(options.get(), 0);
  check(llvm_.LLVMRunPasses(module, passes, machine.get(), options.get()), "optimising a kernel");

  void* output = nullptr;
  if (llvm_.LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module, file_type, &message,
                                                &output) != 0) {
    fail<DeviceError>("{} failed in compiling a kernel: {}", version_, take_message(message));
  }
  const Owned object(output, llvm_.LLVMDisposeMemoryBuffer);
  return {llvm_.LLVMGetBufferStart(output), llvm_.LLVMGetBufferSize(output)};
}

std::uint64_t Jit::load(const std::string& binary) {
  const std::string symbol = binary.substr(0, binary.find('\n'));
  const std::string_view object = std::string_view(binary).substr(symbol.size() + 1);
  const std::lock_guard lock(mutex_);
  void* buffer =
      llvm_.LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), symbol.c_str());
  check(
      llvm_.LLVMOrcLLJITAddObjectFile(linker_, llvm_.LLVMOrcLLJITGetMainJITDylib(linker_), buffer),
      "loading a kernel");
  std::uint64_t address = 0;
  check(llvm_.LLVMOrcLLJITLookup(linker_, &address, symbol.c_str()), "linking a kernel");
  return address;
}

}  // namespace kiln::cpu
