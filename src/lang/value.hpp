#pragma once

#include "ir/kernel.hpp"
#include "kiln/lang/untyped.hpp"

// The kernel language: C++ that builds IR while it runs inside `trace`. Native `if`, `for` and
// templates are its compile-time layer.
namespace kiln::lang {

Value constant(DType type, Scalar value);

Value unary(ir::Op op, const Value& x);
/// The operands have one type, except that i32 widens to meet i64.
Value binary(ir::Op op, const Value& a, const Value& b);
Value select(const Value& condition, const Value& a, const Value& b);
/// `a * b + c`, rounded once. Nothing else is ever contracted.
Value fma(const Value& a, const Value& b, const Value& c);

/// `sum` plus the products of the two bf16 in each of the u32 `a` and `b`. Subnormal numbers count
/// as zero.
Value dot_bf16(const Value& a, const Value& b, const Value& sum);

inline Value operator-(const Value& x) { return unary(ir::Op::neg, x); }
inline Value operator~(const Value& x) { return unary(ir::Op::bit_not, x); }
inline Value operator+(const Value& a, const Value& b) { return binary(ir::Op::add, a, b); }
inline Value operator-(const Value& a, const Value& b) { return binary(ir::Op::sub, a, b); }
inline Value operator*(const Value& a, const Value& b) { return binary(ir::Op::mul, a, b); }
inline Value operator/(const Value& a, const Value& b) { return binary(ir::Op::div, a, b); }
inline Value operator%(const Value& a, const Value& b) { return binary(ir::Op::rem, a, b); }
inline Value operator&(const Value& a, const Value& b) { return binary(ir::Op::bit_and, a, b); }
inline Value operator|(const Value& a, const Value& b) { return binary(ir::Op::bit_or, a, b); }
inline Value operator^(const Value& a, const Value& b) { return binary(ir::Op::bit_xor, a, b); }
inline Value operator<<(const Value& a, const Value& b) { return binary(ir::Op::shl, a, b); }
inline Value operator>>(const Value& a, const Value& b) { return binary(ir::Op::shr, a, b); }
inline Value operator==(const Value& a, const Value& b) { return binary(ir::Op::eq, a, b); }
inline Value operator!=(const Value& a, const Value& b) { return binary(ir::Op::ne, a, b); }
inline Value operator<(const Value& a, const Value& b) { return binary(ir::Op::lt, a, b); }
inline Value operator<=(const Value& a, const Value& b) { return binary(ir::Op::le, a, b); }
inline Value operator>(const Value& a, const Value& b) { return b < a; }
inline Value operator>=(const Value& a, const Value& b) { return b <= a; }
inline Value min(const Value& a, const Value& b) { return binary(ir::Op::min, a, b); }
inline Value max(const Value& a, const Value& b) { return binary(ir::Op::max, a, b); }

}  // namespace kiln::lang
