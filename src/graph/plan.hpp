#pragma once

#include <memory>

#include <vector>

#include "core/spin_lock.hpp"
#include "graph/signature.hpp"
#include "kernels/stage.hpp"
#include "runtime/backend.hpp"

namespace kiln::graph {

/// How to run a signature, for every set of sizes that `sizes` accepts. Buffers are numbered like
/// the entries, with the schedules' own after them. A slot is a place in the size program's output.
struct Plan {
  struct Kernel {
    std::vector<kernels::Binding> bindings;
    int blocks_slot;
    int work_slot;
    /// The vendor's product, and not a kernel to compile.
    bool is_blas = false;
    /// A user's, which is compiled already.
    const kernels::CallFunction* call = nullptr;
  };

  struct Output {
    int entry;
    int bytes_slot;
    /// The dying input whose memory it takes over, or -1.
    int replaces = -1;
  };

  struct Scratch {
    kernels::BufferId buffer;
    int offset_slot;
  };

  std::vector<Entry> entries;
  kernels::SizeProgram sizes;
  std::vector<Kernel> kernels;
  std::vector<Output> outputs;
  /// Carved from one allocation that belongs to one run.
  std::vector<Scratch> scratch;
  int scratch_bytes_slot = 0;
  int buffer_count = 0;
  /// The entry of each index check, and the first argument of each user's kernel that can fail.
  std::vector<int> checks;
  bool prints = false;

  /// For each kernel, once compiled.
  std::vector<const runtime::Module*> modules;
  /// For the last few streams that replayed it. One graph would make them wait for each other.
  struct Replay {
    const runtime::Timeline* timeline;
    std::shared_ptr<runtime::Recording> recording;
  };
  mutable SpinLock replays_lock;
  mutable std::vector<Replay> replays;
};

/// Fills in `plan` up to its modules, and returns the kernels to compile. Needs no device.
std::vector<ir::Kernel> make_plan(const Signature& signature, const ir::Target& target, Plan& plan);

}  // namespace kiln::graph
