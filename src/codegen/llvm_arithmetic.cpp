#include "codegen/llvm_writer.hpp"
#include "kiln/core/scalar.hpp"

namespace kiln::codegen {
namespace {

using ir::Op;

Reg call(LlvmWriter& writer, const std::string& function, const std::vector<Reg>& operands) {
  std::vector<std::pair<std::string, std::string>> arguments;
  arguments.reserve(operands.size());
  for (const Reg& operand : operands) arguments.emplace_back(operand.type(), operand.name);
  return {writer.call(operands[0].type(), function, arguments), operands[0].element,
          operands[0].count};
}

Reg intrinsic(LlvmWriter& writer, std::string_view name, const std::vector<Reg>& operands) {
  return call(writer, fmt::format("llvm.{}.{}", name, operands[0].suffix()), operands);
}

/// Calls glibc's libmvec. A scalar goes through it too, so that it gives the same bits as a lane.
Reg library_call(LlvmWriter& writer, std::string_view name, const std::vector<Reg>& operands) {
  const int lanes = writer.lanes();
  const bool is_f32 = operands[0].element == DType::f32;
  const int per_call = is_f32 ? lanes : lanes / 2;
  const char instruction_set = lanes == 16 ? 'e' : (lanes == 8 ? 'd' : 'b');
  const std::string function =
      fmt::format("_ZGV{}N{}{}_{}{}", instruction_set, per_call, std::string(operands.size(), 'v'),
                  name, is_f32 ? "f" : "");
  std::vector<Reg> parts;
  for (int first = 0; first < lanes; first += per_call) {
    std::vector<Reg> arguments;
    for (const Reg& operand : operands) {
      const Reg wide = writer.widen(operand);
      arguments.push_back(writer.shuffle(wide, wide, per_call, [&](int i) { return first + i; }));
    }
    parts.push_back(call(writer, function, arguments));
  }
  const Reg result = writer.shuffle(parts.front(), parts.back(), lanes, [](int i) { return i; });
  return operands[0].count == 1 ? writer.extract(result, LlvmWriter::constant(DType::i32, 0))
                                : result;
}

/// As assembly, since LLVM's intrinsic has had several signatures.
Reg dot_bf16(LlvmWriter& writer, const std::vector<Reg>& operands) {
  Reg sum = writer.widen(operands[2]);
  const Reg a = writer.widen(operands[0]);
  const Reg b = writer.widen(operands[1]);
  sum.name = writer.assign(
      R"(call {} asm "vdpbf16ps $2, $1, $0", "=v,v,v,0"({}, {}, {}) nounwind willreturn memory(none))",
      sum.type(), a.typed(), b.typed(), sum.typed());
  return operands[2].count == 1 ? writer.extract(sum, LlvmWriter::constant(DType::i32, 0)) : sum;
}

Reg scale(LlvmWriter& writer, const Reg& value, const Reg& exponent) {
  Reg wide = writer.widen(value);
  const std::string type = wide.type();
  wide.name = writer.call(type, "llvm.x86.avx512.mask.scalef.ps.512",
                          {{type, wide.name},
                           {type, writer.widen(exponent).name},
                           {type, "poison"},
                           {"i16", "-1"},
                           {"i32", "4"}});
  return value.count == 1 ? writer.extract(wide, LlvmWriter::constant(DType::i32, 0)) : wide;
}

Reg cast(LlvmWriter& writer, const Reg& value, DType to) {
  const DType from = value.element;
  const std::string half = value.count == 1 ? "half" : fmt::format("<{} x half>", value.count);
  Reg result{"", to, value.count};
  if (from == DType::f16) {
    result.name =
        writer.assign("fpext {} {} to {}", half,
                      writer.assign("bitcast {} to {}", value.typed(), half), result.type());
  } else if (to == DType::f16) {
    result.name =
        writer.assign("bitcast {} {} to {}", half,
                      writer.assign("fptrunc {} to {}", value.typed(), half), result.type());
  } else if (is_floating(from) && is_floating(to)) {
    result = writer.convert(to == DType::f64 ? "fpext" : "fptrunc", value, to);
  } else if (is_floating(from)) {
    // A float that does not fit gives poison, which must not spread.
    result.name = writer.assign(
        "freeze {}",
        writer.convert(is_signed_integer(to) ? "fptosi" : "fptoui", value, to).typed());
  } else if (is_floating(to)) {
    result = writer.convert(is_signed_integer(from) ? "sitofp" : "uitofp", value, to);
  } else {
    result = writer.convert(
        size_of(to) < size_of(from) ? "trunc" : (is_signed_integer(from) ? "sext" : "zext"), value,
        to);
  }
  return result;
}

/// x86 traps on a zero divisor and on an overflowing quotient, even in a lane that is masked off.
Reg integer_division(LlvmWriter& writer, Op op, const Reg& a, const Reg& b) {
  const DType type = a.element;
  const auto equals = [&](const Reg& value, std::uint64_t bits) {
    return writer.compare("icmp eq", value, LlvmWriter::constant(type, bits));
  };
  Reg traps = equals(b, 0);
  if (is_signed_integer(type)) {
    const Reg is_lowest = equals(a, std::uint64_t{1} << (8 * size_of(type) - 1));
    traps = writer.binary("or", traps, writer.both(is_lowest, equals(b, ~std::uint64_t{0})));
  }
  Reg result =
      writer.binary(fmt::format("{}{}", is_signed_integer(type) ? 's' : 'u', ir::info(op).name), a,
                    writer.select(traps, LlvmWriter::constant(type, 1), b));
  // LLVM's strength reduction sinks any address that it can trace to a division into the innermost
  // loop, so the trace is cut.
  if (result.count == 1 && b.name.starts_with('%')) {
    result.name = writer.assign(R"(call {} asm "", "=r,0"({}) nounwind willreturn memory(none))",
                                result.type(), result.typed());
  }
  return result;
}

/// Gives `b` if either is NaN.
Reg x86_min_or_max(LlvmWriter& writer, const std::string& name, const Reg& a, const Reg& b) {
  // Written as a select, it would merge with the next one into two comparisons and a blend.
  if (a.element != DType::f32 || a.count == 1)
    return writer.select(writer.compare(name == "min" ? "fcmp olt" : "fcmp ogt", a, b), a, b);
  std::vector<std::pair<std::string, std::string>> arguments{{a.type(), a.name},
                                                             {b.type(), b.name}};
  if (a.count == 16) arguments.emplace_back("i32", "4");
  const char* pattern = a.count == 16
                            ? "llvm.x86.avx512.{}.ps.512"
                            : (a.count == 8 ? "llvm.x86.avx.{}.ps.256" : "llvm.x86.sse.{}.ps");
  return {writer.call(a.type(), fmt::format(fmt::runtime(pattern), name), arguments), a.element,
          a.count};
}

Reg real_arithmetic(LlvmWriter& writer, Op op, const std::vector<Reg>& operands) {
  const std::string name(ir::info(op).name);
  const Reg& a = operands.front();
  const Reg& b = operands.back();
  if (ir::info(op).domain == ir::Domain::transcendental)
    return library_call(writer, name, operands);
  switch (op) {
    case Op::neg: return {writer.assign("fneg {}", a.typed()), a.element, a.count};
    case Op::scale: return scale(writer, a, b);
    case Op::rsqrt:
      return writer.binary("fdiv", LlvmWriter::constant(a.element, Scalar(1).bits_as(a.element)),
                           intrinsic(writer, "sqrt", operands));
    case Op::abs: return intrinsic(writer, "fabs", operands);
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::div:
    case Op::rem: return writer.binary("f" + name, a, b);
    case Op::min:
    case Op::max:
      return writer.select(writer.compare("fcmp uno", a, a), a, x86_min_or_max(writer, name, a, b));
    case Op::ne: return writer.compare("fcmp une", a, b);
    case Op::eq:
    case Op::lt:
    case Op::le: return writer.compare("fcmp o" + name, a, b);
    default: return intrinsic(writer, name, operands);
  }
}

Reg integer_arithmetic(LlvmWriter& writer, Op op, const std::vector<Reg>& operands) {
  const std::string name(ir::info(op).name);
  const Reg& a = operands.front();
  const Reg& b = operands.back();
  const std::string sign = is_signed_integer(a.element) ? "s" : "u";
  switch (op) {
    case Op::neg: return writer.binary("sub", LlvmWriter::constant(a.element, 0), a);
    case Op::bit_not:
      return writer.binary("xor", a, LlvmWriter::constant(a.element, ~std::uint64_t{0}));
    case Op::div:
    case Op::rem: return integer_division(writer, op, a, b);
    case Op::min:
    case Op::max: return intrinsic(writer, sign + name, operands);
    case Op::popcount: return intrinsic(writer, "ctpop", operands);
    case Op::clz:
      return call(writer, "llvm.ctlz." + a.suffix(), {a, LlvmWriter::constant(DType::boolean, 0)});
    case Op::bit_and: return writer.binary("and", a, b);
    case Op::bit_or: return writer.binary("or", a, b);
    case Op::bit_xor: return writer.binary("xor", a, b);
    case Op::shr: return writer.binary(sign == "s" ? "ashr" : "lshr", a, b);
    case Op::eq:
    case Op::ne: return writer.compare("icmp " + name, a, b);
    case Op::lt:
    case Op::le: return writer.compare("icmp " + sign + name, a, b);
    default: return writer.binary(name, a, b);
  }
}

}  // namespace

Reg emit_approximation(LlvmWriter& writer, Op op, const std::vector<Reg>& operands) {
  const Reg& x = operands[0];
  if (op != Op::rsqrt || x.count != 16) return emit_arithmetic(writer, op, DType::f32, operands);
  // 14 bits, and a step of Newton's method wherever that is a number.
  const auto number = [](float value) {
    return LlvmWriter::constant(DType::f32, Scalar(value).bits_as(DType::f32));
  };
  const Reg rough{writer.call(x.type(), "llvm.x86.avx512.rsqrt14.ps.512",
                              {{x.type(), x.name}, {x.type(), "poison"}, {"i16", "-1"}}),
                  DType::f32, 16};
  const Reg error =
      intrinsic(writer, "fma", {writer.binary("fmul", x, rough), rough, writer.widen(number(-1))});
  const Reg fine =
      intrinsic(writer, "fma", {writer.binary("fmul", rough, number(-0.5F)), error, rough});
  return writer.select(writer.compare("fcmp uno", error, error), rough, fine);
}

Reg emit_arithmetic(LlvmWriter& writer, Op op, DType type, const std::vector<Reg>& operands) {
  switch (op) {
    case Op::select: return writer.select(operands[0], operands[1], operands[2]);
    case Op::dot_bf16: return dot_bf16(writer, operands);
    case Op::cast: return cast(writer, operands[0], type);
    case Op::bitcast: return writer.convert("bitcast", operands[0], type);
    default:
      return is_floating(operands[0].element) ? real_arithmetic(writer, op, operands)
                                              : integer_arithmetic(writer, op, operands);
  }
}

}  // namespace kiln::codegen
