#pragma once

#include <string>
#include <vector>

#include "codegen/barrier_split.hpp"
#include "codegen/lane_analysis.hpp"
#include "codegen/llvm_writer.hpp"

namespace kiln::codegen {

/// Where a kernel's values are for the subgroup being emitted. A uniform or strided one is held as
/// its first lane, and a varying one as a vector.
class LlvmValues {
 public:
  /// Emits the function's start.
  LlvmValues(const ir::Kernel& source, int lane_count);

  Reg held(ir::Id id, int component = 0);
  /// A scalar if the value is uniform, and otherwise the vector of its lanes.
  Reg exact(ir::Id id) { return expand(held(id), strides[id]); }
  Reg expand(const Reg& value, LaneStride stride);
  /// `id` in the form in which `user` is held.
  Reg in_form_of(ir::Id user, ir::Id id) {
    return strides[user] ? held(id) : writer.widen(exact(id));
  }

  /// Emits an instruction that depends on its operands alone.
  Reg compute(ir::Id id);
  void define(ir::Id id, std::vector<Reg> components);
  void declare_variable(ir::Id id);
  void write(ir::Id variable, ir::Id value, const Mask& mask);

  const ir::Kernel& kernel;
  const int lanes;
  const std::vector<LaneStride> strides;
  const BarrierSplit split;
  LlvmWriter writer;
  Reg block;
  Reg subgroup = LlvmWriter::i32(0);

 private:
  /// An unnamed register of the form in which `id` is held.
  Reg form_of(ir::Id id) const { return {"", kernel[id].type, strides[id] ? 1 : lanes}; }
  /// The memory of a variable, or of a value that lives across a barrier.
  std::string address_of(ir::Id id, int component = 0);
  std::string in_frame(std::size_t offset);

  std::vector<Reg> arguments_;
  std::vector<std::vector<Reg>> results_;
  std::vector<std::string> slots_;
  std::vector<std::string> tables_;
  std::vector<std::string> locals_;
};

/// For a condition that changes at most once across the lanes, or several such that must all hold:
/// whether all lanes have `wanted`, from the two ends alone.
std::optional<Reg> holds_for_all(LlvmValues& values, ir::Id id, bool wanted);
/// A shuffle or a ballot.
Reg emit_across_lanes(LlvmValues& values, const ir::Instruction& instruction, const Mask& mask);
/// A load, store, atomic or prefetch.
void emit_access(LlvmValues& values, ir::Id id, const Mask& mask);

}  // namespace kiln::codegen
