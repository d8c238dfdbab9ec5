#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "backend/cpu/jit.hpp"
#include "backend/cpu/workers.hpp"
#include "core/bits.hpp"
#include "core/fail.hpp"
#include "runtime/backend.hpp"

namespace kiln::cpu {
namespace {

using runtime::Address;

constexpr int shared_memory_bytes = 1 << 20;
/// Below this, handing blocks to other cores costs more than it saves.
constexpr std::int64_t parallel_work = 100'000;

void* pointer_to(Address address) { return std::bit_cast<void*>(address); }

struct CpuModule final : runtime::Module {
  void (*entry)(const std::uint64_t* arguments, void* shared, void* spill, int first,
                int last) = nullptr;
  std::size_t shared_bytes = 0;
  std::size_t spill_bytes = 0;
};

void run_blocks(const void* context, std::int64_t first, std::int64_t last) {
  struct alignas(64) Line {
    std::array<char, 64> bytes;
  };
  thread_local std::vector<Line> scratch;
  const auto& launch = *static_cast<const runtime::Launch*>(context);
  const auto& module = static_cast<const CpuModule&>(*launch.module);
  const std::size_t shared_lines = ceil_div(module.shared_bytes, sizeof(Line));
  const std::size_t lines = shared_lines + ceil_div(module.spill_bytes, sizeof(Line));
  if (scratch.size() < lines) scratch.resize(lines);
  module.entry(launch.arguments.data(), scratch.data(), scratch.data() + shared_lines,
               static_cast<int>(first), static_cast<int>(last));
}

struct FinishedMarker final : runtime::Marker {
  bool is_done() override { return true; }
  void synchronize() override {}
};

/// Work runs before the call that queues it returns, so the queue is always empty.
class CpuQueue final : public runtime::Queue {
 public:
  void upload(const void* from, Address to, std::size_t bytes) override {
    std::memcpy(pointer_to(to), from, bytes);
  }
  void download(Address from, void* to, std::size_t bytes) override {
    std::memcpy(to, pointer_to(from), bytes);
  }
  void copy(Address from, Address to, std::size_t bytes) override {
    upload(pointer_to(from), to, bytes);
  }
  void zero(Address to, std::size_t bytes) override { std::memset(pointer_to(to), 0, bytes); }

  void launch(const runtime::Launch& launch) override {
    if (launch.blocks == 1 || launch.work < parallel_work)
      return run_blocks(&launch, 0, launch.blocks);
    Workers::instance().run({run_blocks, &launch, launch.blocks});
  }

  std::shared_ptr<runtime::Marker> mark() override { return std::make_shared<FinishedMarker>(); }
  void wait(runtime::Marker& /*marker*/) override {}
  void synchronize() override {}
};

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

  Address allocate(std::size_t bytes) override {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const std::size_t alignment = bytes >= huge_page ? huge_page : 64;
    void* memory = std::aligned_alloc(alignment, round_up(bytes, alignment));
    if (memory != nullptr && alignment == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
    return reinterpret_cast<Address>(memory);
  }

  void free(Address address) override { std::free(pointer_to(address)); }
  std::shared_ptr<runtime::Queue> create_queue() override { return std::make_shared<CpuQueue>(); }
  std::string compiler_identity() const override { return jit_.identity(); }
  std::string compile(const std::string& source) override { return jit_.compile(source); }

  std::unique_ptr<runtime::Module> load(const std::string& binary, const ir::Kernel& kernel,
                                        const codegen::Source& source) override {
    auto module = std::make_unique<CpuModule>();
    module->entry = reinterpret_cast<decltype(module->entry)>(pointer_to(jit_.load(binary)));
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
         .has_f64 = true}};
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
