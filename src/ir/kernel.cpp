#include "ir/kernel.hpp"

#include <array>

#include "core/bits.hpp"

namespace kiln::ir {

const OpInfo& info(Op op) {
  static constexpr std::array table{
#define KILN_DESCRIBE(name, op_class, domain) OpInfo{#name, OpClass::op_class, Domain::domain},
      KILN_IR_OPS(KILN_DESCRIBE)
#undef KILN_DESCRIBE
  };
  return table[static_cast<std::size_t>(op)];
}

Id Kernel::add(Instruction instruction) {
  instructions.push_back(std::move(instruction));
  return static_cast<Id>(instructions.size()) - 1;
}

Kernel Kernel::declaration() const {
  return {name,           block_threads,   shared_bytes, parameters, tensor_maps, ptx,
          cluster_blocks, resident_blocks, locals,       tables,     is_users};
}

std::optional<std::int64_t> Kernel::integer_constant(Id id) const {
  const Instruction& instruction = instructions[id];
  if (instruction.op != Op::constant || is_floating(instruction.type)) return std::nullopt;
  return extend_bits(instruction.immediate, instruction.type);
}

std::optional<std::int64_t> Kernel::turns(Id loop) const {
  if (instructions[loop].op != Op::loop) return std::nullopt;
  const std::vector<Id>& bounds = instructions[loop].operands;
  const auto begin = integer_constant(bounds[0]);
  const auto end = integer_constant(bounds[1]);
  const auto step = integer_constant(bounds[2]);
  std::int64_t length = 0;
  if (!begin || !end || !step || *step < 1 || __builtin_sub_overflow(*end, *begin, &length))
    return std::nullopt;
  return length <= 0 ? 0 : (length - 1) / *step + 1;
}

}  // namespace kiln::ir
