#include "codegen/barrier_split.hpp"

#include <algorithm>

#include "core/bits.hpp"

namespace kiln::codegen {
namespace {

class Splitter {
 public:
  Splitter(const ir::Kernel& kernel, int subgroup_size)
      : kernel_(kernel), subgroup_size_(subgroup_size), segment_of_(kernel.instructions.size()) {
    split_.synchronizes.resize(segment_of_.size());
    split_.spill_offset.resize(segment_of_.size());
    split_.is_recomputed.resize(segment_of_.size());
  }

  BarrierSplit run() && {
    // The lanes of a single subgroup are always in step.
    if (kernel_.block_threads > subgroup_size_ && find_barriers(kernel_.body))
      find_spills(kernel_.body);
    // A local array that stays on the stack can become registers.
    constexpr int most_stack_bytes = 1 << 10;
    int stack_bytes = 0;
    for (const auto& [type, count] : kernel_.locals) {
      const int bytes = count * size_of(type);
      if (segment_ == 0 && stack_bytes + bytes <= most_stack_bytes) {
        stack_bytes += bytes;
        split_.local_offset.emplace_back();
      } else {
        split_.local_offset.emplace_back(split_.frame_bytes);
        split_.frame_bytes += round_up(subgroup_size_ * bytes, 64);
      }
    }
    return std::move(split_);
  }

 private:
  bool find_barriers(const ir::Region& region) {
    bool found = false;
    for (const ir::Id id : region) {
      const bool in_body = find_barriers(kernel_[id].body);
      const bool in_otherwise = find_barriers(kernel_[id].otherwise);
      split_.synchronizes[id] = in_body || in_otherwise || kernel_[id].op == ir::Op::barrier;
      found = found || split_.synchronizes[id];
    }
    return found;
  }

  bool is_cheap(ir::Id id, int& steps) const {
    const ir::Instruction& value = kernel_[id];
    if (is_leaf(value.op) || split_.synchronizes[id]) return true;
    if (!is_pure(value.op) || is_floating(value.type) || --steps < 0) return false;
    const bool divides = (value.op == ir::Op::div || value.op == ir::Op::rem) &&
                         !kernel_.integer_constant(value.operands[1]);
    return !divides && std::ranges::all_of(value.operands, [&](ir::Id operand) {
      return is_cheap(operand, steps);
    });
  }

  void note_use(ir::Id id) {
    const ir::Instruction& value = kernel_[id];
    if (is_leaf(value.op) || split_.synchronizes[id] || segment_of_[id] == segment_ ||
        split_.spill_offset[id] || split_.is_recomputed[id])
      return;
    int steps = 12;
    if (is_cheap(id, steps)) {
      split_.is_recomputed[id] = true;
      for (const ir::Id operand : value.operands) note_use(operand);
      return;
    }
    split_.spill_offset[id] = split_.frame_bytes;
    split_.frame_bytes += round_up(subgroup_size_ * value.width * size_of(value.type), 64);
  }

  void find_spills(const ir::Region& region) {
    for (const ir::Id id : region) {
      const int cut = split_.synchronizes[id] ? 1 : 0;
      segment_ += cut;
      segment_of_[id] = segment_;
      for (const ir::Id operand : kernel_[id].operands) note_use(operand);
      for (const ir::Region* inner : {&kernel_[id].body, &kernel_[id].otherwise}) {
        find_spills(*inner);
        segment_ += cut;
      }
    }
  }

  const ir::Kernel& kernel_;
  int subgroup_size_;
  std::vector<int> segment_of_;
  int segment_ = 0;
  BarrierSplit split_;
};

}  // namespace

BarrierSplit split_at_barriers(const ir::Kernel& kernel, int subgroup_size) {
  return Splitter(kernel, subgroup_size).run();
}

}  // namespace kiln::codegen
