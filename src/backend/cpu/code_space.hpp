#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::cpu {

/// Memory for linked kernels. Code reaches its constants by 32-bit offsets, which LLVM's own
/// allocator does not ensure in a process that maps gigabytes.
class CodeSpace {
 public:
  CodeSpace();

  /// Writable until `seal`. Null if there is no room.
  std::uint8_t* allocate(std::size_t bytes, std::size_t alignment);
  /// Makes all that was allocated executable and read-only. False if the system refuses.
  bool seal();

 private:
  std::uint8_t* base_;
  std::size_t sealed_ = 0;
  std::size_t used_ = 0;
};

}  // namespace kiln::cpu
