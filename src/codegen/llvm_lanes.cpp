// What looks at all the lanes of a subgroup together.
#include "codegen/llvm_values.hpp"

namespace kiln::codegen {

using ir::Id;
using ir::Instruction;
using ir::Op;

std::optional<Reg> holds_for_all(LlvmValues& values, Id id, bool wanted) {
  LlvmWriter& writer = values.writer;
  const Instruction& test = values.kernel[id];
  const auto as_wanted = [&](const Reg& value) {
    return wanted ? value : emit_arithmetic(writer, Op::bit_not, DType::boolean, {value});
  };
  if (values.strides[id] == 0) return as_wanted(values.held(id));
  if (values.split.spill_offset[id]) return std::nullopt;
  if (test.op == Op::bit_not) return holds_for_all(values, test.operands[0], !wanted);
  if (test.op == (wanted ? Op::bit_and : Op::bit_or)) {
    const std::optional<Reg> left = holds_for_all(values, test.operands[0], wanted);
    const std::optional<Reg> right =
        left ? holds_for_all(values, test.operands[1], wanted) : std::nullopt;
    return right ? std::optional(writer.both(*left, *right)) : std::nullopt;
  }
  if ((test.op != Op::lt && test.op != Op::le) || !values.strides[test.operands[0]] ||
      !values.strides[test.operands[1]])
    return std::nullopt;
  const bool rises = *values.strides[test.operands[0]] > *values.strides[test.operands[1]];
  const auto at_worst_lane = [&](Id side) {
    return writer.binary(
        "add", values.held(side),
        LlvmWriter::constant(values.kernel[side].type,
                             rises == wanted ? *values.strides[side] * (values.lanes - 1) : 0));
  };
  return as_wanted(
      emit_arithmetic(writer, test.op, DType::boolean,
                      {at_worst_lane(test.operands[0]), at_worst_lane(test.operands[1])}));
}

Reg emit_across_lanes(LlvmValues& values, const Instruction& instruction, const Mask& mask) {
  LlvmWriter& writer = values.writer;
  if (instruction.op == Op::ballot)
    return writer.mask_bits(writer.widen(writer.both(mask, values.exact(instruction.operands[0]))));
  Reg value = values.exact(instruction.operands[0]);
  if (value.count == 1) return value;
  if (instruction.op == Op::shuffle_xor) {
    return writer.shuffle(value, value, values.lanes, [&](int lane) {
      return (lane ^ static_cast<int>(instruction.immediate)) % values.lanes;
    });
  }
  const Reg source = writer.binary("and", values.exact(instruction.operands[1]),
                                   LlvmWriter::i32(values.lanes - 1));
  if (source.count == 1) return writer.extract(value, source);
  Reg result{"poison", value.element, values.lanes};
  for (int lane = 0; lane < values.lanes; ++lane) {
    const Reg element = writer.extract(value, writer.extract(source, LlvmWriter::i32(lane)));
    result.name =
        writer.assign("insertelement {}, {}, i32 {}", result.typed(), element.typed(), lane);
  }
  return result;
}

}  // namespace kiln::codegen
