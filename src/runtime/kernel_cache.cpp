#include "runtime/kernel_cache.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/settings.hpp"
#include "runtime/counters.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/dump.hpp"

namespace kiln::runtime {

std::unique_ptr<Module> KernelCache::build(const Digest& key, const ir::Kernel& kernel,
                                           const codegen::Source& source) {
  std::optional<Dump> dump;
  if (!settings().dump_dir.empty()) dump.emplace(settings().dump_dir, kernel.name, key);
  // Before compiling, so that a kernel that the compiler rejects can be read.
  if (dump) dump->write_sources(kernel, source.text, driver_.target().language);
  std::optional<std::string> binary = read_cache_entry(key);
  if (!binary) {
    const auto start = std::chrono::steady_clock::now();
    binary = driver_.compile(source.text);
    const std::chrono::duration<double, std::milli> elapsed =
        std::chrono::steady_clock::now() - start;
    log_message("compiled {}-{:.8} in {:.0f} ms", kernel.name, key.hex(), elapsed.count());
    count(counters().kernels_compiled);
    write_cache_entry(key, *binary);
  }
  if (dump) {
    if (const std::optional<Assembly> assembly = driver_.assembly(source.text, *binary))
      dump->write(assembly->extension, assembly->text);
  }
  std::unique_ptr<Module> module = driver_.load(*binary, kernel, source);
  module->name = kernel.name;
  module->key = key;
  count(counters().kernels_loaded);
  return module;
}

std::vector<const Module*> KernelCache::get(std::span<const ir::Kernel> kernels) {
  const ir::Target target = driver_.target();
  const std::string compiler = driver_.compiler_identity();
  std::vector<Entry> wanted(kernels.size());
  std::atomic<std::size_t> next = 0;

  const auto work = [&] {
    for (std::size_t i = next++; i < kernels.size(); i = next++) {
      const codegen::Source source = codegen::generate(kernels[i], target);
      const Digest key = digest(compiler + '\n' + source.text);
      std::promise<std::unique_ptr<Module>> promise;
      std::unique_lock lock(mutex_);
      const auto [entry, is_new] = entries_.try_emplace(key, promise.get_future());
      wanted[i] = entry->second;
      lock.unlock();
      if (!is_new) continue;
      try {
        promise.set_value(build(key, kernels[i], source));
      } catch (...) {
        promise.set_exception(std::current_exception());
        lock.lock();
        entries_.erase(key);  // so that it can be retried
      }
    }
  };
  // Never on the calling thread, whose stack may be too small for a compiler.
  std::vector<std::future<void>> workers(
      std::min<std::size_t>(kernels.size(), std::max(std::thread::hardware_concurrency(), 1U)));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();

  std::vector<const Module*> modules;
  modules.reserve(wanted.size());
  for (const Entry& entry : wanted) modules.push_back(entry.get().get());
  return modules;
}

}  // namespace kiln::runtime
