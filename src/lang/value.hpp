#pragma once

#include <type_traits>

#include "ir/kernel.hpp"
#include "kiln/core/scalar.hpp"

// The kernel language: C++ that builds IR while it runs inside `trace`. Native `if`, `for` and
// templates are its compile-time layer.
namespace kiln::lang {

/// An immutable value on the device, or a C++ number that takes the type of whatever it meets.
/// It has no conversion to `bool`, so a native `if` on it does not compile.
class Value {
 public:
  Value() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) : literal_(number) {}
  static Value of(ir::Id id) {
    Value value;
    value.id_ = id;
    return value;
  }

  bool is_literal() const { return id_ < 0; }
  /// A number on its own is bool, i32 or f32.
  DType type() const;
  /// The value's instruction; a number becomes a constant of `literal_type`.
  ir::Id id(DType literal_type) const;
  ir::Id id() const { return id(type()); }

 private:
  ir::Id id_ = -1;
  Scalar literal_ = 0;
};

Value constant(DType type, Scalar value);
Value constant_bits(DType type, std::uint64_t bits);

/// Converts between any two types. Floats round to nearest even, and become integers by truncation.
Value cast(const Value& x, DType type);
Value bitcast(const Value& x, DType type);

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
