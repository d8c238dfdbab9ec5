#pragma once

#include <initializer_list>

#include "lang/value.hpp"

// Functions of f32 and f64.
namespace kiln::lang {

Value exp(const Value& x);
Value tanh(const Value& x);
inline Value abs(const Value& x) { return unary(ir::Op::abs, x); }
inline Value sqrt(const Value& x) { return unary(ir::Op::sqrt, x); }
inline Value log(const Value& x) { return unary(ir::Op::log, x); }
inline Value isnan(const Value& x) { return binary(ir::Op::ne, x, x); }
Value isfinite(const Value& x);
Value copysign(const Value& magnitude, const Value& sign);

/// Horner's rule, with the coefficient of the highest power first.
Value polynomial(const Value& x, std::initializer_list<double> coefficients);

}  // namespace kiln::lang
