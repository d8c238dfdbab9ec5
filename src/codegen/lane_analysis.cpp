#include "codegen/lane_analysis.hpp"

#include <algorithm>
#include <bit>

namespace kiln::codegen {
namespace {

using ir::Id;
using ir::Op;

constexpr LaneStride uniform = 0;
constexpr LaneStride varying = std::nullopt;

/// Small enough that no subgroup's worth of steps overflows.
LaneStride scaled(std::int64_t stride, std::int64_t factor) {
  constexpr std::int64_t most = 1 << 20;
  return factor > most || factor < -most || std::abs(stride * factor) > most ? varying
                                                                             : stride * factor;
}

class LaneAnalysis {
 public:
  LaneAnalysis(const ir::Kernel& kernel, int lanes)
      : strides(kernel.instructions.size(), uniform),
        divergence_at(strides.size()),
        kernel_(kernel),
        lanes_(lanes) {
    for (Id id = 0; id < std::ssize(strides); ++id) {
      const Op op = kernel[id].op;
      if (op == Op::thread_index || op == Op::lane_index)
        strides[id] = lanes == whole_block ? varying : 1;
      if (op == Op::subgroup_index && lanes == whole_block) strides[id] = varying;
    }
    // Variables start uniform, and each sweep can only turn some varying.
    do {
      changed_ = false;
      visit(kernel.body, 0);
    } while (changed_);
  }

  std::vector<LaneStride> strides;
  /// The divergent branches and loops around each instruction.
  std::vector<int> divergence_at;

 private:
  /// Whether the instruction splits a count of threads at whole subgroups.
  bool split_at_subgroups(const ir::Instruction& instruction) const {
    if (lanes_ == whole_block || instruction.operands.size() != 2 ||
        strides[instruction.operands[0]] != 1)
      return false;
    const ir::Instruction& count = kernel_[instruction.operands[0]];
    std::int64_t divisor = kernel_.integer_constant(instruction.operands[1]).value_or(-2);
    if (instruction.op == Op::shr) divisor = divisor >= 0 ? std::int64_t{1} << (divisor & 31) : 0;
    if (instruction.op == Op::bit_and)
      divisor = std::has_single_bit<std::uint64_t>(divisor + 1) ? divisor + 1 : 0;
    const bool is_count =
        count.op == Op::thread_index || count.op == Op::rem || count.op == Op::bit_and;
    return is_count && divisor > 0 && divisor % lanes_ == 0;
  }

  /// Only types whose overflow is undefined keep a stride, since wrapping would break it.
  LaneStride linear_stride(const ir::Instruction& instruction) const {
    if (instruction.type != DType::i32 && instruction.type != DType::i64) return varying;
    const LaneStride a = strides[instruction.operands.front()];
    const LaneStride b = strides[instruction.operands.back()];
    if (!a || !b) return varying;
    switch (instruction.op) {
      case Op::cast: return a;
      case Op::neg: return -*a;
      case Op::div:
      case Op::shr: return split_at_subgroups(instruction) ? uniform : varying;
      case Op::rem:
      case Op::bit_and: return split_at_subgroups(instruction) ? a : varying;
      case Op::add: return *a + *b;
      case Op::sub: return *a - *b;
      case Op::mul:
        if (const auto factor = kernel_.integer_constant(instruction.operands[1]))
          return scaled(*a, *factor);
        if (const auto factor = kernel_.integer_constant(instruction.operands[0]))
          return scaled(*b, *factor);
        return varying;
      default: return varying;
    }
  }

  LaneStride stride_of(const ir::Instruction& instruction) const {
    const auto is_uniform = [&](Id operand) { return strides[operand] == uniform; };
    const std::vector<Id>& operands = instruction.operands;
    if (instruction.op == Op::atomic ||
        (instruction.op == Op::load && kernel_[operands[0]].op == Op::local))
      return varying;
    if (instruction.op == Op::ballot) return lanes_ == whole_block ? varying : uniform;
    if (std::ranges::all_of(operands, is_uniform)) return uniform;
    if (instruction.op == Op::shuffle && lanes_ != whole_block &&
        std::ranges::any_of(operands, is_uniform))
      return uniform;
    if (instruction.op == Op::loop) return is_uniform(operands[2]) ? strides[operands[0]] : varying;
    return linear_stride(instruction);
  }

  void assign(Id variable, Id value, int divergence) {
    if (strides[variable] == uniform &&
        (strides[value] != uniform || divergence > divergence_at[variable])) {
      strides[variable] = varying;
      changed_ = true;
    }
  }

  /// `divergence` counts the divergent branches and loops around the region.
  void visit(const ir::Region& region, int divergence) {
    for (const Id id : region) {
      const ir::Instruction& instruction = kernel_[id];
      divergence_at[id] = divergence;
      if (instruction.op == Op::variable) {
        assign(id, instruction.operands[0], divergence);
      } else if (instruction.op == Op::write) {
        assign(instruction.operands[0], instruction.operands[1], divergence);
      } else {
        strides[id] = stride_of(instruction);
        const bool diverges = std::ranges::any_of(
            instruction.operands, [&](Id operand) { return strides[operand] != uniform; });
        const int inside = divergence + (diverges ? 1 : 0);
        visit(instruction.body, inside);
        visit(instruction.otherwise, inside);
      }
    }
  }

  const ir::Kernel& kernel_;
  int lanes_;
  bool changed_ = false;
};

}  // namespace

std::vector<LaneStride> analyze_lanes(const ir::Kernel& kernel, int lanes) {
  return LaneAnalysis(kernel, lanes).strides;
}

std::vector<bool> find_divergent(const ir::Kernel& kernel, int lanes) {
  const std::vector<int> depths = LaneAnalysis(kernel, lanes).divergence_at;
  return {depths.begin(), depths.end()};
}

}  // namespace kiln::codegen
