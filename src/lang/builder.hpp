#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/kernel.hpp"
#include "ir/target.hpp"
#include "kiln/lang/untyped.hpp"

namespace kiln::lang {

/// As in `file.cpp:12`.
std::string text_of(const Location& where);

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

  std::uint32_t serial() const { return serial_; }
  /// The kernel and the user's line, to start an error with.
  std::string context() const;

  /// Appends to the innermost open region.
  ir::Id add(ir::Instruction instruction);
  void append(const ir::Region& region);
  void open_region();
  ir::Region close_region();
  /// Makes a value visible only in the innermost open region.
  void confine(ir::Id id);
  void require_visible(ir::Id id) const;
  /// The instructions that `body` adds.
  ir::Region collect(const std::function<void()>& body);
  /// Returns the byte offset. The memory is free again when the innermost region or scope ends.
  int allocate_shared(int bytes, int alignment);
  void shared_scope(const std::function<void()>& body);

  /// The last line of a user's kernel that tracing is known to have passed.
  Location where;

 private:
  struct Nesting {
    ir::Region instructions;
    Location opened_at;
    bool is_open = true;
  };

  ir::Kernel kernel_;
  const ir::Target& target_;
  Builder* outer_;
  std::uint32_t serial_;
  /// Every region so far, the open ones among them, and that of each instruction.
  std::vector<Nesting> regions_{1};
  std::vector<int> open_{0};
  std::vector<int> region_of_;
  int shared_in_use_ = 0;
};

/// Runs `body` to build a kernel, then verifies and optimises it.
ir::Kernel trace(std::string name, const ir::Target& target, int block_threads,
                 const std::function<void()>& body);

inline const ir::Target& target() { return Builder::current().target(); }

}  // namespace kiln::lang
