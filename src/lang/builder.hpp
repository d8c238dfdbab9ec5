#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/kernel.hpp"
#include "ir/target.hpp"

namespace kiln::lang {

/// The kernel that the calling thread is tracing, for as long as this object lives.
class Builder {
 public:
  Builder(std::string name, const ir::Target& target, int block_threads);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  static Builder& current();

  ir::Kernel& kernel() { return kernel_; }
  const ir::Target& target() const { return target_; }

  /// Appends to the innermost open region.
  ir::Id add(ir::Instruction instruction);
  /// The instructions that `body` adds.
  ir::Region collect(const std::function<void()>& body);
  /// Returns the byte offset. The memory is free again when the innermost region or scope ends.
  int allocate_shared(int bytes, int alignment);
  void shared_scope(const std::function<void()>& body);

 private:
  ir::Kernel kernel_;
  const ir::Target& target_;
  Builder* outer_;
  ir::Region region_;
  int shared_in_use_ = 0;
};

/// Runs `body` to build a kernel, then verifies and optimises it.
ir::Kernel trace(std::string name, const ir::Target& target, int block_threads,
                 const std::function<void()>& body);

inline const ir::Target& target() { return Builder::current().target(); }

}  // namespace kiln::lang
