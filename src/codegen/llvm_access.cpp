// Chooses between a scalar, a vector and a gather or scatter for each access.
#include <algorithm>
#include <span>

#include "codegen/llvm_values.hpp"

namespace kiln::codegen {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Op;

Access access_of(LlvmValues& values, const Instruction& instruction, const Mask& mask) {
  const Id index = instruction.operands[1];
  const std::int64_t stride = values.strides[index].value_or(0);
  // A few masked vectors and a shuffle beat a gather.
  const int widest_pitch =
      values.kernel.is_users ? std::max(8, instruction.width) : instruction.width;
  const bool is_vector =
      instruction.op != Op::atomic && stride >= instruction.width && stride <= widest_pitch;
  Access access{values.held(instruction.operands[0]).name, instruction.type, instruction.width,
                is_vector ? values.held(index) : values.exact(index),
                is_vector ? static_cast<int>(stride) : 0};
  if (instruction.op == Op::prefetch) return access;
  if (values.kernel.integer_constant(instruction.operands[2]) != 1)
    access.mask = values.exact(instruction.operands[2]);
  const bool is_uniform_load =
      instruction.op == Op::load && values.strides[index] == 0 && access.mask.count == 1;
  if (!is_uniform_load) access.mask = values.writer.both(mask, access.mask);
  return access;
}

/// An index that is made from the lane's position alone, as by clamping it, is mostly consecutive.
bool may_be_consecutive(const LlvmValues& values, Id id, int depth = 0) {
  if (const LaneStride stride = values.strides[id]) return *stride == 0 || *stride == 1;
  const Instruction& value = values.kernel[id];
  if (value.op == Op::read || value.op == Op::loop) return true;
  const auto recurses = [&](Id operand) {
    return values.kernel[operand].type == DType::boolean ||
           may_be_consecutive(values, operand, depth + 1);
  };
  return depth < 8 && is_pure(value.op) && is_integer(value.type) &&
         std::ranges::all_of(value.operands, recurses);
}

bool is_worth_testing(const LlvmValues& values, const Instruction& instruction) {
  const Id index = instruction.operands[1];
  return values.kernel.is_users && !values.strides[index] && instruction.width == 1 &&
         may_be_consecutive(values, index);
}

/// Runs `access` as a vector if its lanes turn out to be adjacent, and otherwise as it is.
void try_as_vector(LlvmValues& values, const Access& access,
                   const std::function<void(const Access&)>& run) {
  LlvmWriter& writer = values.writer;
  Access vector = access;
  vector.index = writer.extract(access.index, LlvmWriter::i32(0));
  vector.pitch = 1;
  const Reg strays = writer.compare("icmp ne", access.index, values.expand(vector.index, 1));
  writer.if_else(
      writer.any(writer.both(access.mask, strays)), [&] { run(access); }, [&] { run(vector); });
}

}  // namespace

void emit_access(LlvmValues& values, Id id, const Mask& mask) {
  LlvmWriter& writer = values.writer;
  const Instruction& instruction = values.kernel[id];
  const Access access = access_of(values, instruction, mask);
  if (instruction.op == Op::prefetch) return emit_prefetch(writer, access);
  std::vector<Reg> data;
  for (const Id operand : std::span(instruction.operands).subspan(3))
    data.push_back(values.exact(operand));
  if (instruction.op == Op::atomic) {
    const bool is_shared = values.kernel[instruction.operands[0]].op == Op::shared;
    return values.define(
        id, {emit_atomic(writer, access, static_cast<ir::Atomic>(instruction.immediate), data,
                         is_shared)});
  }
  if (instruction.op == Op::store) {
    const auto store = [&](const Access& way) {
      emit_store(writer, way, data, instruction.immediate != 0);
    };
    return is_worth_testing(values, instruction) ? try_as_vector(values, access, store)
                                                 : store(access);
  }
  if (!is_worth_testing(values, instruction)) return values.define(id, emit_load(writer, access));
  const Reg form{"", access.type, values.lanes};
  const std::string slot = writer.stack_slot(form.type());
  try_as_vector(values, access,
                [&](const Access& way) { writer.store(slot, emit_load(writer, way)[0]); });
  values.define(id, {writer.load(slot, form)});
}

}  // namespace kiln::codegen
