#include <bit>

#include "core/fail.hpp"
#include "ir/kernel.hpp"

namespace kiln::ir {
namespace {

std::string operand_text(const Kernel& kernel, Id id) {
  const Instruction& value = kernel[id];
  switch (value.op) {
    case Op::constant:
      if (const auto integer = kernel.integer_constant(id)) return std::to_string(*integer);
      if (value.type == DType::f64)
        return fmt::format("{}", std::bit_cast<double>(value.immediate));
      if (value.type != DType::f32) return fmt::format("{:#x}", value.immediate);
      return fmt::format("{}f", std::bit_cast<float>(static_cast<std::uint32_t>(value.immediate)));
    case Op::parameter:
    case Op::buffer: return fmt::format("p{}", value.immediate);
    case Op::local:
    case Op::table: return fmt::format("{}{}", info(value.op).name, value.immediate);
    case Op::tensor_map: return fmt::format("map{}", value.immediate);
    case Op::shared: return fmt::format("shared<{}>@{}", value.type, value.immediate);
    default: return is_leaf(value.op) ? std::string(info(value.op).name) : fmt::format("%{}", id);
  }
}

void print_region(const Kernel& kernel, const Region& region, int depth, std::string& out) {
  const std::string indent(2 * static_cast<std::size_t>(depth), ' ');
  for (const Id id : region) {
    const Instruction& instruction = kernel[id];
    out += indent;
    if (!is_effect(instruction.op) || instruction.op == Op::loop || instruction.op == Op::atomic) {
      out += fmt::format("%{}: {} = ", id, instruction.type);
    }
    out += info(instruction.op).name;
    if (instruction.width > 1) out += fmt::format(".x{}", instruction.width);
    if (instruction.op == Op::ptx) {
      out += fmt::format(" {:?}", kernel.ptx[instruction.immediate]);
    } else if (instruction.immediate != 0) {
      out += fmt::format("<{}>", instruction.immediate);
    }
    const char* separator = " ";
    for (const Id operand : instruction.operands) {
      out += std::exchange(separator, ", ") + operand_text(kernel, operand);
    }
    if (instruction.op >= Op::branch) {
      out += " {\n";
      print_region(kernel, instruction.body, depth + 1, out);
      if (!instruction.otherwise.empty()) out += indent + "} else {\n";
      print_region(kernel, instruction.otherwise, depth + 1, out);
      out += indent + "}";
    }
    out += '\n';
  }
}

}  // namespace

std::string print(const Kernel& kernel) {
  std::string out = "kernel(";
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    const Parameter& parameter = kernel.parameters[i];
    out += fmt::format("{}p{}: {}{}", i > 0 ? ", " : "", i, parameter.type,
                       parameter.is_buffer ? "[]" : "");
  }
  out += fmt::format(") threads={} shared={} {{\n", kernel.block_threads, kernel.shared_bytes);
  print_region(kernel, kernel.body, 1, out);
  return out + "}\n";
}

}  // namespace kiln::ir
