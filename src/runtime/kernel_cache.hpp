#pragma once

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/hash.hpp"
#include "runtime/backend.hpp"

namespace kiln::runtime {

/// A device's kernels, keyed by their generated source and the compiler's identity.
class KernelCache {
 public:
  explicit KernelCache(Driver& driver) : driver_(driver) {}

  /// The module of each kernel, valid until exit. Those in neither memory nor the disk cache are
  /// compiled in parallel; only callers that need the same kernel wait for them.
  std::vector<const Module*> get(std::span<const ir::Kernel> kernels);

 private:
  using Entry = std::shared_future<std::unique_ptr<Module>>;

  std::unique_ptr<Module> build(const Digest& key, const ir::Kernel& kernel,
                                const codegen::Source& source);

  Driver& driver_;
  std::mutex mutex_;
  std::map<Digest, Entry> entries_;
};

}  // namespace kiln::runtime
