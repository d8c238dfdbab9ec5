#include "backend/cpu/code_space.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "core/bits.hpp"
#include "core/fail.hpp"

namespace kiln::cpu {
namespace {

constexpr std::size_t capacity = std::size_t{1} << 30;
constexpr std::size_t page = 4096;

}  // namespace

CodeSpace::CodeSpace()
    : base_(static_cast<std::uint8_t*>(
          mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (base_ == MAP_FAILED)
    fail<DeviceError>("cannot reserve address space for kernels; raise `ulimit -v`");
}

std::uint8_t* CodeSpace::allocate(std::size_t bytes, std::size_t alignment) {
  const std::size_t start = round_up(used_, std::max<std::size_t>(alignment, 1));
  if (start + bytes > capacity ||
      mprotect(base_ + sealed_, start + bytes - sealed_, PROT_READ | PROT_WRITE) != 0)
    return nullptr;
  used_ = start + bytes;
  return base_ + start;
}

bool CodeSpace::seal() {
  used_ = round_up(used_, page);
  const std::size_t first = std::exchange(sealed_, used_);
  return mprotect(base_ + first, used_ - first, PROT_READ | PROT_EXEC) == 0;
}

}  // namespace kiln::cpu
