#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace kiln::cpu {

struct CpuModule final : runtime::Module {
  void (*entry)(const std::uint64_t* arguments, void* shared, void* spill, int first,
                int last) = nullptr;
  std::size_t shared_bytes = 0;
  std::size_t spill_bytes = 0;
};

/// Work goes to the queue's thread, unless the queue is idle and the work is small or the queue
/// `is_eager`: the caller then does it, which saves waking a thread and leaves no core to spare.
std::unique_ptr<runtime::Queue> make_queue(bool is_eager);

}  // namespace kiln::cpu
