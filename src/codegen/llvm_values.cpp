#include "codegen/llvm_values.hpp"

namespace kiln::codegen {

using ir::Id;
using ir::Instruction;
using ir::Op;

LlvmValues::LlvmValues(const ir::Kernel& source, int lane_count)
    : kernel(source),
      lanes(lane_count),
      strides(analyze_lanes(kernel, lanes)),
      split(split_at_barriers(kernel, lanes)),
      writer(lanes),
      results_(strides.size()),
      slots_(strides.size()) {
  for (const auto [type, is_buffer] : kernel.parameters) {
    const std::string address =
        writer.assign("getelementptr i64, ptr %arguments, i32 {}", arguments_.size());
    arguments_.push_back(
        {writer.assign("load {}, ptr {}", is_buffer ? "ptr" : Reg{"", type}.type(), address),
         type});
  }
  for (const std::string& table : kernel.tables) tables_.push_back(writer.constant_table(table));
  for (std::size_t i = 0; i < kernel.locals.size(); ++i) {
    const int bytes = kernel.locals[i].count * size_of(kernel.locals[i].type) * lanes;
    locals_.push_back(split.local_offset[i] ? ""
                                            : writer.stack_slot(fmt::format("[{} x i8]", bytes)));
  }
}

std::string LlvmValues::address_of(Id id, int component) {
  const std::optional<std::size_t> offset = split.spill_offset[id];
  const int step = lanes * size_of(kernel[id].type);
  return offset ? in_frame(*offset + static_cast<std::size_t>(component * step)) : slots_[id];
}

std::string LlvmValues::in_frame(std::size_t offset) {
  const std::string frame =
      writer.assign("getelementptr [{} x i8], ptr %spill, {}", split.frame_bytes, subgroup.typed());
  return writer.assign("getelementptr i8, ptr {}, i64 {}", frame, offset);
}

Reg LlvmValues::held(Id id, int component) {
  const Instruction& value = kernel[id];
  switch (value.op) {
    case Op::constant: return LlvmWriter::constant(value.type, value.immediate);
    case Op::parameter:
    case Op::buffer: return arguments_[value.immediate];
    case Op::shared:
      return {writer.assign("getelementptr i8, ptr %shared, i64 {}", value.immediate), value.type};
    case Op::table: return {tables_[value.immediate], value.type};
    case Op::local: {
      const std::optional<std::size_t> offset = split.local_offset[value.immediate];
      return {offset ? in_frame(*offset) : locals_[value.immediate], value.type};
    }
    case Op::variable: return writer.load(address_of(id), form_of(id));
    case Op::block_index: return block;
    case Op::thread_index: return writer.binary("mul", subgroup, LlvmWriter::i32(lanes));
    case Op::subgroup_index: return subgroup;
    case Op::lane_index: return LlvmWriter::i32(0);
    default:
      if (split.is_recomputed[id]) return compute(id);
      return split.spill_offset[id] ? writer.load(address_of(id, component), form_of(id))
                                    : results_[id][component];
  }
}

Reg LlvmValues::expand(const Reg& value, LaneStride stride) {
  const std::int64_t step = stride.value_or(0);
  if (step == 0) return value;
  return writer.binary("add", value, LlvmWriter::sequence(value.element, lanes, [step](int lane) {
                         return lane * step;
                       }));
}

Reg LlvmValues::compute(Id id) {
  const Instruction& instruction = kernel[id];
  if (instruction.op == Op::extract)
    return held(instruction.operands[0], static_cast<int>(instruction.immediate));
  std::vector<Reg> operands;
  operands.reserve(instruction.operands.size());
  for (const Id operand : instruction.operands) operands.push_back(in_form_of(id, operand));
  return instruction.immediate == ir::approximate
             ? emit_approximation(writer, instruction.op, operands)
             : emit_arithmetic(writer, instruction.op, instruction.type, operands);
}

void LlvmValues::define(Id id, std::vector<Reg> components) {
  for (int c = 0; c < std::ssize(components); ++c) {
    if (!strides[id]) components[c] = writer.widen(components[c]);
    if (split.spill_offset[id]) writer.store(address_of(id, c), components[c]);
  }
  results_[id] = std::move(components);
}

void LlvmValues::declare_variable(Id id) {
  slots_[id] = writer.stack_slot(form_of(id).type());
  write(id, kernel[id].operands[0], {});
}

void LlvmValues::write(Id variable, Id value, const Mask& mask) {
  const std::string address = address_of(variable);
  Reg content = in_form_of(variable, value);
  if (content.count > 1 && !mask.name.empty())
    content = writer.select(mask, content, writer.load(address, content));
  writer.store(address, content);
}

}  // namespace kiln::codegen
