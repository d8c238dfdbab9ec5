#include "graph/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/bits.hpp"

namespace kiln::graph {
namespace {

using kernels::BufferId;
using kernels::Size;
using kernels::SizeProgram;
using kernels::Stage;
using kernels::Store;
using kernels::Term;

class MemoryPlanner {
 public:
  MemoryPlanner(const Dataflow& dataflow, const std::vector<Batch>& batches,
                const kernels::Sizes& bytes, Plan& plan)
      : dataflow_(dataflow),
        batches_(batches),
        bytes_(bytes),
        plan_(plan),
        last_reads_(bytes.size()),
        is_taken_(bytes.size()) {
    for (int batch = 0; batch < std::ssize(batches); ++batch) {
      for (const Stage* stage : batches[batch]) {
        // An alternative has a launch of its own, straight after the stage that it stands for.
        const Stage* reader = stage->is_alternative ? batches[batch - 1][0] : stage;
        for (const BufferId buffer : stage->fusion.buffers_read()) {
          LastRead& last = last_reads_[buffer];
          last = {batch, last.batch == batch && last.only_stage != reader ? nullptr : reader};
        }
      }
    }
  }

  void run() {
    for (int batch = 0; batch < std::ssize(batches_); ++batch) {
      for (const Stage* stage : batches_[batch]) {
        for (const Store& store : stage->fusion.stores) {
          if (placed_.insert(store.buffer).second) place(*stage, store, batch);
        }
      }
    }
    kernels::Sizes offsets{0};
    for (const Slot& slot : slots_) offsets.push_back(offsets.back() + round_up(slot.bytes, 256));
    for (const auto& [buffer, slot] : slot_of_)
      plan_.scratch.push_back({buffer, SizeProgram::slot_of(offsets[slot])});
    plan_.scratch_bytes_slot = SizeProgram::slot_of(offsets.back());
  }

 private:
  struct LastRead {
    int batch = -1;
    const Stage* only_stage = nullptr;  ///< Null if several in that batch read it.
  };

  struct Slot {
    Size bytes;
    int busy_until;
  };

  void place(const Stage& stage, const Store& store, int batch) {
    // What has to be stored anyway is kept if someone could still ask for it.
    const Entry* entry =
        store.buffer < std::ssize(dataflow_) ? &dataflow_[store.buffer].entry : nullptr;
    if (entry != nullptr && (entry->is_output || entry->is_held)) {
      plan_.outputs.push_back({store.buffer, SizeProgram::slot_of(bytes_[store.buffer]),
                               take_dying_input(stage, store)});
      return;
    }
    const Size& bytes = bytes_[store.buffer];
    const auto misfit = [&](const Slot& slot) {
      return slot.busy_until < batch ? std::abs(slot.bytes.estimate() - bytes.estimate())
                                     : INT64_MAX;
    };
    auto slot = std::ranges::min_element(slots_, {}, misfit);
    if (slot == slots_.end() || slot->busy_until >= batch)
      slot = slots_.insert(slots_.end(), {bytes, batch});
    *slot = {max(slot->bytes, bytes), std::max(batch, last_reads_[store.buffer].batch)};
    slot_of_[store.buffer] = static_cast<int>(slot - slots_.begin());
  }

  /// Safe if this stage is the last to read the input, and reads each element only where it writes
  /// it.
  int take_dying_input(const Stage& stage, const Store& store) {
    const kernels::Fusion& fusion = stage.fusion;
    if (fusion.terms[store.term].kind == Term::Kind::scatter) return -1;
    const std::vector<BufferId> reads = fusion.buffers_read();
    const auto can_replace = [&](const Term& load) {
      const BufferId input = load.source;
      return load.kind == Term::Kind::load && input < std::ssize(dataflow_) &&
             dataflow_[input].entry.kind == Kind::stored && !dataflow_[input].entry.is_held &&
             !is_taken_[input] && last_reads_[input].only_stage == &stage &&
             std::ranges::count(reads, input) == 1 &&
             size_of(load.type) == size_of(fusion.terms[store.term].type) &&
             same_elements(load.layout, store.layout, fusion.shape) &&
             bytes_[input] == bytes_[store.buffer];
    };
    // The first that it depends on: a state then keeps its address from step to step.
    for (const int term : ancestors(fusion, store.term)) {
      if (!can_replace(fusion.terms[term])) continue;
      is_taken_[fusion.terms[term].source] = true;
      return fusion.terms[term].source;
    }
    return -1;
  }

  /// The terms that `root` needs, nearest first.
  static std::vector<int> ancestors(const kernels::Fusion& fusion, int root) {
    std::vector<int> found{root};
    for (std::size_t i = 0; i < found.size(); ++i) {
      for (const int operand : fusion.terms[found[i]].operands) {
        if (std::ranges::find(found, operand) == found.end()) found.push_back(operand);
      }
    }
    return found;
  }

  const Dataflow& dataflow_;
  const std::vector<Batch>& batches_;
  const kernels::Sizes& bytes_;
  Plan& plan_;
  std::vector<LastRead> last_reads_;
  std::vector<bool> is_taken_;
  std::set<BufferId> placed_;
  std::vector<Slot> slots_;
  std::map<BufferId, int> slot_of_;
};

}  // namespace

void plan_memory(const Dataflow& dataflow, const std::vector<Batch>& batches,
                 const kernels::Sizes& bytes, Plan& plan) {
  MemoryPlanner(dataflow, batches, bytes, plan).run();
}

}  // namespace kiln::graph
