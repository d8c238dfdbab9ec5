#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>

#include <fstream>

#include "backend/cpu/jit.hpp"
#include "backend/cpu/queue.hpp"
#include "backend/cpu/workers.hpp"
#include "core/fail.hpp"
#include "runtime/backend.hpp"

namespace kiln::cpu {
namespace {

constexpr int shared_memory_bytes = 1 << 20;

class CpuDriver final : public runtime::Driver {
 public:
  explicit CpuDriver(Jit& jit) : jit_(jit) {}

  ir::Target target() const override {
    return {.language = ir::Language::llvm,
            .subgroup_size = jit_.lanes(),
            .compute_units = thread_count(),
            .shared_memory_bytes = shared_memory_bytes,
            .has_bf16_dot = jit_.has_fast_bf16_dot()};
  }

  runtime::Memory allocate(std::size_t bytes, MemoryKind kind) override {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes >= huge_page ? huge_page : memory_alignment, bytes) != 0)
      return {};
    if (bytes >= huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
    return {memory, kind == MemoryKind::device ? nullptr : memory};
  }
  void free(runtime::Memory memory, MemoryKind /*kind*/) override { std::free(memory.handle); }
  std::optional<std::size_t> free_bytes() const override {
    return sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  }

  std::unique_ptr<runtime::Queue> create_queue() override { return make_queue(false); }
  std::unique_ptr<runtime::Queue> create_default_queue() override { return make_queue(true); }

  std::string compiler_identity() const override { return jit_.identity(); }
  std::string compile(const std::string& source) override { return jit_.compile(source); }
  std::optional<runtime::Assembly> assembly(const std::string& source,
                                            const std::string& /*binary*/) override {
    return runtime::Assembly{"s", jit_.assembly(source)};
  }

  std::unique_ptr<runtime::Module> load(const std::string& binary, const ir::Kernel& kernel,
                                        const codegen::Source& source) override {
    auto module = std::make_unique<CpuModule>();
    module->entry = std::bit_cast<decltype(module->entry)>(jit_.load(binary));
    module->shared_bytes = kernel.shared_bytes;
    module->spill_bytes = source.spill_bytes;
    return module;
  }

 private:
  Jit& jit_;
};

std::string processor_name() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(": ") + 2);
  }
  return "x86-64";
}

class CpuBackend final : public runtime::Backend {
 public:
  std::vector<DeviceInfo> devices() const override {
    const char* instruction_set =
        jit_.lanes() == 16 ? "AVX-512" : (jit_.lanes() == 8 ? "AVX2" : "SSE");
    return {
        {.name = processor_name(),
         .driver = fmt::format("{}, {}", jit_.version(), instruction_set),
         .memory_bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
         .compute_units = thread_count(),
         .subgroup_size = jit_.lanes(),
         .max_block_threads = ir::Target().max_block_threads,
         .shared_memory_bytes = shared_memory_bytes,
         .has_f64 = true,
         .has_unified_memory = true}};
  }

  std::unique_ptr<runtime::Driver> open(int /*index*/) override {
    return std::make_unique<CpuDriver>(jit_);
  }

 private:
  Jit jit_;
};

}  // namespace
}  // namespace kiln::cpu

std::unique_ptr<kiln::runtime::Backend> kiln::runtime::open_cpu_backend() {
  return std::make_unique<cpu::CpuBackend>();
}
