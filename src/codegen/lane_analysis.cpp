#include "codegen/lane_analysis.hpp"

#include <algorithm>

namespace kiln::codegen {
namespace {

using ir::Id;
using ir::Op;

constexpr LaneStride uniform = 0;
constexpr LaneStride varying = std::nullopt;

class LaneAnalysis {
 public:
  explicit LaneAnalysis(const ir::Kernel& kernel)
      : kernel_(kernel),
        strides_(kernel.instructions.size(), uniform),
        divergence_at_(strides_.size()) {}

  std::vector<LaneStride> run() && {
    for (Id id = 0; id < std::ssize(strides_); ++id) {
      if (kernel_[id].op == Op::thread_index || kernel_[id].op == Op::lane_index) strides_[id] = 1;
    }
    // Variables start uniform, and each sweep can only turn some varying.
    do {
      changed_ = false;
      visit(kernel_.body, 0);
    } while (changed_);
    return std::move(strides_);
  }

 private:
  /// Only types whose overflow is undefined keep a stride, since wrapping would break it.
  LaneStride linear_stride(const ir::Instruction& instruction) const {
    if (instruction.type != DType::i32 && instruction.type != DType::i64) return varying;
    const LaneStride a = strides_[instruction.operands.front()];
    const LaneStride b = strides_[instruction.operands.back()];
    if (!a || !b) return varying;
    switch (instruction.op) {
      case Op::cast: return a;
      case Op::neg: return -*a;
      case Op::add: return *a + *b;
      case Op::sub: return *a - *b;
      case Op::mul:
        if (const auto factor = kernel_.integer_constant(instruction.operands[1]))
          return *a * *factor;
        if (const auto factor = kernel_.integer_constant(instruction.operands[0]))
          return *b * *factor;
        return varying;
      default: return varying;
    }
  }

  LaneStride stride_of(const ir::Instruction& instruction) const {
    const auto is_uniform = [&](Id operand) { return strides_[operand] == uniform; };
    const std::vector<Id>& operands = instruction.operands;
    if (std::ranges::all_of(operands, is_uniform)) return uniform;
    if (instruction.op == Op::shuffle && std::ranges::any_of(operands, is_uniform)) return uniform;
    if (instruction.op == Op::loop)
      return is_uniform(operands[2]) ? strides_[operands[0]] : varying;
    return linear_stride(instruction);
  }

  void assign(Id variable, Id value, int divergence) {
    if (strides_[variable] == uniform &&
        (strides_[value] != uniform || divergence > divergence_at_[variable])) {
      strides_[variable] = varying;
      changed_ = true;
    }
  }

  /// `divergence` counts the divergent branches and loops around the region.
  void visit(const ir::Region& region, int divergence) {
    for (const Id id : region) {
      const ir::Instruction& instruction = kernel_[id];
      if (instruction.op == Op::variable) {
        divergence_at_[id] = divergence;
        assign(id, instruction.operands[0], divergence);
      } else if (instruction.op == Op::write) {
        assign(instruction.operands[0], instruction.operands[1], divergence);
      } else {
        strides_[id] = stride_of(instruction);
        const int inside = divergence + (diverges(instruction, strides_) ? 1 : 0);
        visit(instruction.body, inside);
        visit(instruction.otherwise, inside);
      }
    }
  }

  const ir::Kernel& kernel_;
  std::vector<LaneStride> strides_;
  std::vector<int> divergence_at_;
  bool changed_ = false;
};

}  // namespace

std::vector<LaneStride> analyze_lanes(const ir::Kernel& kernel) {
  return LaneAnalysis(kernel).run();
}

bool diverges(const ir::Instruction& control, const std::vector<LaneStride>& strides) {
  return std::ranges::any_of(control.operands, [&](Id id) { return strides[id] != uniform; });
}

}  // namespace kiln::codegen
