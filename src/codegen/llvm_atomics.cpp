#include <array>

#include "codegen/llvm_writer.hpp"

namespace kiln::codegen {
namespace {

using ir::Atomic;
using ir::Op;

const char* name_of(Atomic operation, DType type) {
  switch (operation) {
    case Atomic::add: return is_floating(type) ? "fadd" : "add";
    case Atomic::min: return is_signed_integer(type) ? "min" : "umin";
    case Atomic::max: return is_signed_integer(type) ? "max" : "umax";
    case Atomic::bit_and: return "and";
    case Atomic::bit_or: return "or";
    case Atomic::bit_xor: return "xor";
    default: return "xchg";
  }
}

Reg update_atomically(LlvmWriter& writer, Atomic operation, const std::string& address,
                      const Reg& value, const Reg& expected) {
  if (operation != Atomic::compare_exchange)
    return {writer.assign("atomicrmw {} ptr {}, {} monotonic", name_of(operation, value.element),
                          address, value.typed()),
            value.element};
  const std::string pair = writer.assign("cmpxchg ptr {}, {}, {} monotonic monotonic", address,
                                         expected.typed(), value.typed());
  return {writer.assign("extractvalue {{{}, i1}} {}, 0", value.type(), pair), value.element};
}

Reg update_plainly(LlvmWriter& writer, Atomic operation, const std::string& address,
                   const Reg& value, const Reg& expected) {
  static constexpr std::array arithmetic{Op::add,     Op::min,    Op::max,
                                         Op::bit_and, Op::bit_or, Op::bit_xor};
  Reg old{writer.assign("load {}, ptr {}", value.type(), address), value.element};
  Reg next = value;
  if (operation < Atomic::exchange)
    next = emit_arithmetic(writer, arithmetic.at(static_cast<std::size_t>(operation)),
                           value.element, {old, value});
  if (operation == Atomic::compare_exchange)
    next = writer.select(writer.compare("icmp eq", old, expected), value, old);
  writer.statement("store {}, ptr {}", next.typed(), address);
  return old;
}

}  // namespace

Reg emit_atomic(LlvmWriter& writer, const Access& access, Atomic operation,
                const std::vector<Reg>& operands, bool is_one_threads) {
  const int lanes = writer.lanes();
  const Reg form{"zeroinitializer", access.type, lanes};
  const std::string results = writer.stack_slot(form.type());
  writer.statement("store {}, ptr {}", form.typed(), results);
  const auto element_at = [&](const std::string& array, DType type, const Reg& position) {
    return writer.assign("getelementptr {}, ptr {}, {}", Reg{"", type}.type(), array,
                         position.typed());
  };
  // Through memory, which is faster than taking lanes out of a register one by one.
  std::vector<Reg> inputs = operands;
  inputs.push_back(access.index);
  for (Reg& input : inputs) {
    if (input.count == 1) continue;
    const std::string slot = writer.stack_slot(input.type());
    writer.statement("store volatile {}, ptr {}", input.typed(), slot);
    input.name = slot;
  }
  const auto update_lane = [&](const Reg& lane) {
    std::vector<Reg> own = inputs;
    for (Reg& input : own) {
      if (input.count > 1)
        input = {writer.assign("load {}, ptr {}", Reg{"", input.element}.type(),
                               element_at(input.name, input.element, lane)),
                 input.element};
    }
    const std::string address = element_at(access.array, access.type, own.back());
    const Reg old = (is_one_threads ? update_plainly : update_atomically)(writer, operation,
                                                                          address, own[0], own[1]);
    writer.statement("store {}, ptr {}", old.typed(), element_at(results, access.type, lane));
  };
  const auto all_lanes = [&] {
    for (int lane = 0; lane < lanes; ++lane) update_lane(LlvmWriter::constant(DType::i32, lane));
  };
  const auto active_lanes = [&](Reg bits) {
    const std::string left = writer.stack_slot("i32");
    writer.statement("store {}, ptr {}", bits.typed(), left);
    writer.while_loop(
        [&] {
          bits.name = writer.assign("load i32, ptr {}", left);
          return writer.compare("icmp ne", bits, LlvmWriter::constant(DType::u32, 0));
        },
        [&] {
          update_lane({writer.call("i32", "llvm.cttz.i32", {{"i32", bits.name}, {"i1", "true"}}),
                       DType::i32});
          const Reg rest = writer.binary(
              "and", bits, writer.binary("sub", bits, LlvmWriter::constant(DType::u32, 1)));
          writer.statement("store {}, ptr {}", rest.typed(), left);
        });
  };
  const Reg full = LlvmWriter::constant(DType::u32, (1U << lanes) - 1);
  const Reg bits = access.mask.name.empty() ? full : writer.mask_bits(writer.widen(access.mask));
  // Unrolling is worth its code only where an update takes a few cycles.
  if (is_one_threads) {
    writer.if_else(writer.compare("icmp eq", bits, full), all_lanes, [&] { active_lanes(bits); });
  } else {
    active_lanes(bits);
  }
  return {writer.assign("load {}, ptr {}", form.type(), results), access.type, lanes};
}

}  // namespace kiln::codegen
