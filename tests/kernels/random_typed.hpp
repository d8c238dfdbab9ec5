#pragma once

#include <any>
#include <vector>

#include "kernels/random_program.hpp"
#include "kiln/kiln.hpp"

// From types that are chosen at run time to the language's templates.
namespace kiln::test::random_kernels {

/// A `Val` of any type.
using AnyVal = std::any;

template <class T>
const Val<T>& as(const AnyVal& value) {
  return std::any_cast<const Val<T>&>(value);
}

/// Calls `function` with a value of the C++ type.
template <class Function>
auto with_type(DType type, const Function& function) {
  switch (type) {
    case DType::boolean: return function(bool{});
    case DType::i8: return function(std::int8_t{});
    case DType::i16: return function(std::int16_t{});
    case DType::i32: return function(std::int32_t{});
    case DType::i64: return function(std::int64_t{});
    case DType::u8: return function(std::uint8_t{});
    case DType::u16: return function(std::uint16_t{});
    case DType::u32: return function(std::uint32_t{});
    case DType::u64: return function(std::uint64_t{});
    case DType::f16: return function(Float16{});
    case DType::bf16: return function(BFloat16{});
    case DType::f32: return function(float{});
    default: return function(double{});
  }
}

/// A constant, or an operation on `operands` alone.
AnyVal emit_operation(const Expr& expr, const std::vector<AnyVal>& operands);

}  // namespace kiln::test::random_kernels
