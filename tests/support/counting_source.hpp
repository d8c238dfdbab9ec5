#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "kiln/runtime.hpp"

namespace kiln::test {

/// The driver's allocator, with a count of what is out, and with failures on request.
class CountingSource final : public MemorySource {
 public:
  void* allocate(std::size_t bytes) override {
    void* memory = refuses() ? nullptr : system_->allocate(bytes);
    ++(memory != nullptr ? allocations : refusals);
    if (memory != nullptr) live_bytes += bytes;
    return memory;
  }
  void deallocate(void* memory, std::size_t bytes) noexcept override {
    system_->deallocate(memory, bytes);
    live_bytes -= bytes;
  }

  std::function<bool()> refuses = [] { return false; };
  std::atomic<std::size_t> live_bytes = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int> refusals = 0;

 private:
  std::shared_ptr<MemorySource> system_ = system_memory_source();
};

/// While it lives, the pool takes its memory from `source`.
class SourceScope {
 public:
  explicit SourceScope(std::shared_ptr<MemorySource> source) {
    set_memory_source(std::move(source));
  }
  SourceScope(const SourceScope&) = delete;
  SourceScope& operator=(const SourceScope&) = delete;
  ~SourceScope() { set_memory_source(system_memory_source()); }
};

}  // namespace kiln::test
