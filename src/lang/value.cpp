#include "lang/value.hpp"

#include <initializer_list>

#include "core/bits.hpp"
#include "core/fail.hpp"
#include "lang/builder.hpp"

namespace kiln::lang {
namespace {

using ir::Op;

Value emit(Op op, DType type, std::initializer_list<ir::Id> operands) {
  return Value::of(Builder::current().add({op, type, operands}));
}

DType common_type(const Value& a, const Value& b) {
  if (a.is_literal() != b.is_literal()) return a.is_literal() ? b.type() : a.type();
  return a.type() == DType::i32 && b.type() == DType::i64 ? DType::i64 : a.type();
}

ir::Id operand(const Value& x, DType type) {
  return !x.is_literal() && x.type() == DType::i32 && type == DType::i64 ? cast(x, type).id()
                                                                         : x.id(type);
}

Value bf16_to_f32(const Value& x) {
  return bitcast(cast(bitcast(x, DType::u16), DType::u32) << 16, DType::f32);
}

Value f32_to_bf16(const Value& x) {
  const Value bits = bitcast(x, DType::u32);
  const Value rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  return bitcast(cast(select(binary(Op::ne, x, x), 0x7fc0, rounded), DType::u16), DType::bf16);
}

/// Rounds to an odd last bit when inexact, so that rounding again to 16 bits is as rounding once.
Value f64_to_odd_f32(const Value& x) {
  const Value nearest = cast(x, DType::f32);
  const Value error = unary(Op::abs, cast(nearest, DType::f64)) - unary(Op::abs, x);
  const Value bits = bitcast(nearest, DType::u32);
  return bitcast(select(error > 0, (bits - 1) | 1, select(error < 0, bits | 1, bits)), DType::f32);
}

/// The same for an integer of 32 or 64 bits.
Value integer_to_odd_f32(const Value& x) {
  const DType type = bits_type(x.type());
  const Value bits = cast(x, type);
  const Value magnitude = is_signed_integer(x.type()) ? select(x < 0, ~bits, bits) : bits;
  const Value lost = ~constant(type, 0) >> 24 >> unary(Op::clz, magnitude | 1);
  return cast(cast((bits | ((bits & lost) + lost)) & ~lost, x.type()), DType::f32);
}

}  // namespace

Value Value::of(ir::Id id) {
  Value value;
  value.id_ = id;
  value.trace_ = Builder::current().serial();
  return value;
}

DType Value::type() const {
  if (!is_literal()) return Builder::current().kernel()[id(DType::boolean)].type;
  if (literal_.type() == DType::boolean) return DType::boolean;
  return literal_.type() == DType::f64 ? DType::f32 : DType::i32;
}

ir::Id Value::id(DType literal_type) const {
  Builder& builder = Builder::current();
  if (!is_literal() && trace_ != builder.serial())
    fail("{}: a value was kept from another kernel, or from another trace of this one",
         builder.context());
  try {
    return is_literal() ? constant(literal_type, literal_).id_ : id_;
  } catch (const InvalidArgument& error) {
    fail("{}: {}", builder.context(), error.what());
  }
}

Value constant(DType type, Scalar value) { return constant_bits(type, value.bits_as(type)); }

Value constant_bits(DType type, std::uint64_t bits) {
  return Value::of(Builder::current().add({Op::constant, type, {}, bits}));
}

Value cast(const Value& x, DType type) {
  if (x.is_literal()) return Value::of(x.id(type));
  const DType from = x.type();
  if (from == type) return x;
  if (from == DType::bf16) return cast(bf16_to_f32(x), type);
  if (from == DType::f16) return cast(emit(Op::cast, DType::f32, {x.id()}), type);
  if (type == DType::boolean) return x != 0;
  if (!is_half(type)) return emit(Op::cast, type, {x.id()});
  const bool has_many_digits = type == DType::bf16 && is_integer(from) && size_of(from) >= 4;
  const Value single = from == DType::f64 ? f64_to_odd_f32(x)
                       : has_many_digits  ? integer_to_odd_f32(x)
                                          : cast(x, DType::f32);
  return type == DType::bf16 && !target().has_sm80_arithmetic()
             ? f32_to_bf16(single)
             : emit(Op::cast, type, {single.id()});
}

Value bitcast(const Value& x, DType type) {
  return x.type() == type ? x : emit(Op::bitcast, type, {x.id()});
}

Value unary(Op op, const Value& x) { return emit(op, x.type(), {x.id()}); }

Value binary(Op op, const Value& a, const Value& b) {
  const DType type = common_type(a, b);
  const bool compares = ir::info(op).op_class == ir::OpClass::comparison;
  return emit(op, compares ? DType::boolean : type, {operand(a, type), operand(b, type)});
}

Value select(const Value& condition, const Value& a, const Value& b) {
  const DType type = common_type(a, b);
  return emit(Op::select, type, {condition.id(), operand(a, type), operand(b, type)});
}

Value dot_bf16(const Value& a, const Value& b, const Value& sum) {
  if (!target().has_bf16_dot) fail<DeviceError>("dot_bf16 needs a CPU with AVX512_BF16");
  return emit(Op::dot_bf16, DType::f32, {a.id(), b.id(), sum.id()});
}

Value fma(const Value& a, const Value& b, const Value& c) {
  const DType type = common_type(a, b);
  return is_floating(type) ? emit(Op::fma, type, {a.id(type), b.id(type), c.id(type)}) : a * b + c;
}

}  // namespace kiln::lang
