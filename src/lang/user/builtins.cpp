// The operators and functions of the kernel language, in terms of the IR's fewer instructions.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/bits.hpp"
#include "lang/math.hpp"
#include "lang/user/tracer.hpp"

namespace kiln::lang {
namespace {

using ir::Op;

int bits_in(DType type) { return 8 * size_of(type); }

Value highest(DType type) {
  return constant_bits(type,
                       truncate_bits(~std::uint64_t{0}, type) >> (is_signed_integer(type) ? 1 : 0));
}
Value lowest(DType type) { return ~highest(type); }

Value approximate(Op op, std::initializer_list<Value> operands) {
  ir::Instruction instruction{op, DType::f32, {}, ir::approximate};
  for (const Value& operand : operands) instruction.operands.push_back(operand.id());
  return Value::of(Builder::current().add(std::move(instruction)));
}

/// `a + b`, or `a - b`, as one `fma` if either is a product.
std::optional<Value> contract(const Value& a, const Value& b, bool subtracts) {
  const auto factors = [](const Value& x) {
    const ir::Instruction& made = Builder::current().kernel()[x.id()];
    return made.op == Op::mul
               ? std::optional(std::pair(Value::of(made.operands[0]), Value::of(made.operands[1])))
               : std::nullopt;
  };
  if (const auto right = factors(b))
    return fma(subtracts ? -right->first : right->first, right->second, a);
  if (const auto left = factors(a)) return fma(left->first, left->second, subtracts ? -b : b);
  return std::nullopt;
}

std::optional<Value> fast_version(Builtin function, const Value& a, const Value& b) {
  if (function == Builtin::add || function == Builtin::subtract)
    return contract(a, b, function == Builtin::subtract);
  if (a.type() != DType::f32) return std::nullopt;
  switch (function) {
    case Builtin::divide: return approximate(Op::div, {a, b});
    case Builtin::sqrt: return approximate(Op::sqrt, {a});
    case Builtin::rsqrt: return approximate(Op::rsqrt, {a});
    case Builtin::exp: return target().is_cpu() ? exp(a) : approximate(Op::exp, {a});
    case Builtin::log: return approximate(Op::log, {a});
    case Builtin::sin: return approximate(Op::sin, {a});
    case Builtin::cos: return approximate(Op::cos, {a});
    default: return std::nullopt;
  }
}

Value bit_count(Builtin function, const Value& x) {
  const int bits = bits_in(x.type());
  const Value narrow = cast(x, bits_type(x.type()));
  const DType wide = bits == 64 ? DType::u64 : DType::u32;
  const Value counted =
      cast(function == Builtin::countr_zero ? ~narrow & (narrow - 1) : narrow, wide);
  if (function != Builtin::countl_zero) return cast(unary(Op::popcount, counted), DType::i32);
  return cast(unary(Op::clz, counted), DType::i32) - (bits_in(wide) - bits);
}

Value reverse_bits(const Value& x) {
  const DType type = bits_type(x.type());
  Value bits = cast(x, type);
  for (int width = 1; width < bits_in(type); width *= 2) {
    const Value mask = constant_bits(
        type, truncate_bits(~std::uint64_t{0} / ((std::uint64_t{1} << width) + 1), type));
    bits = (bits >> width & mask) | (bits & mask) << width;
  }
  return cast(bits, x.type());
}

Value mul_hi(const Value& a, const Value& b) {
  const DType type = a.type();
  if (size_of(type) < 8) {
    const DType wide = integer_type(size_of(type) == 4 ? 8 : 4, is_signed_integer(type));
    return cast(cast(a, wide) * cast(b, wide) >> bits_in(type), type);
  }
  constexpr std::uint32_t low = UINT32_MAX;
  const Value x = cast(a, DType::u64);
  const Value y = cast(b, DType::u64);
  const Value middle = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32);
  const Value high =
      (x >> 32) * (y >> 32) + (middle >> 32) + (((x & low) * (y >> 32) + (middle & low)) >> 32);
  return type == DType::u64 ? high : cast(high - select(a < 0, y, 0) - select(b < 0, x, 0), type);
}

Value saturate(const Value& a, const Value& b, bool subtracts) {
  const DType type = a.type();
  if (!is_signed_integer(type)) return subtracts ? a - min(a, b) : a + min(b, ~a);
  const Value x = cast(a, bits_type(type));
  const Value y = cast(b, bits_type(type));
  const Value wrapped = cast(subtracts ? x - y : x + y, type);
  const Value overflows = ((subtracts ? a ^ b : b ^ wrapped) & (a ^ wrapped)) < 0;
  return select(overflows, select(a < 0, lowest(type), highest(type)), wrapped);
}

Value shift(Op op, const Value& x, const Value& count) {
  const DType type = x.type();
  const std::optional<std::int64_t> known =
      Builder::current().kernel().integer_constant(count.id());
  const Value amount =
      known ? constant(type, *known & (bits_in(type) - 1)) : count & (bits_in(type) - 1);
  // Shifting into or past the sign is not overflow.
  return op == Op::shr ? x >> amount
                       : cast(cast(x, bits_type(type)) << cast(amount, bits_type(type)), type);
}

Value round_away(const Value& x) {
  const Value whole = unary(Op::trunc, x);
  return select(abs(x - whole) >= 0.5, whole + copysign(1, x), whole);
}

/// Of 16-bit floats, as f32 with an odd last bit if inexact: rounding that again is as rounding
/// once.
Value fma_to_odd(const Value& a, const Value& b, const Value& c) {
  const Value product = a * b;
  const Value sum = fma(a, b, c);
  const Value part = sum - product;
  const Value error = (product - (sum - part)) + (c - part);
  const Value bits = bitcast(sum, DType::u32);
  const Value towards_zero = select((error < 0) ^ (sum < 0), bits - 1, bits);
  return bitcast(select(isfinite(error) & (error != 0), towards_zero | 1, bits), DType::f32);
}

/// The instruction, for the functions that are just one.
std::optional<Op> instruction_of(Builtin function) {
  switch (function) {
// clang-format off
#define KILN_SAME(name) case Builtin::name: return Op::name;
    KILN_SAME(sqrt) KILN_SAME(rsqrt) KILN_SAME(cbrt) KILN_SAME(floor) KILN_SAME(ceil) KILN_SAME(trunc)
    KILN_SAME(rint) KILN_SAME(exp2) KILN_SAME(expm1) KILN_SAME(log) KILN_SAME(log2) KILN_SAME(log10)
    KILN_SAME(log1p) KILN_SAME(sin) KILN_SAME(cos) KILN_SAME(tan) KILN_SAME(asin) KILN_SAME(acos)
    KILN_SAME(atan) KILN_SAME(sinh) KILN_SAME(cosh) KILN_SAME(asinh) KILN_SAME(acosh) KILN_SAME(atanh)
    KILN_SAME(erf) KILN_SAME(erfc) KILN_SAME(add) KILN_SAME(bit_and) KILN_SAME(bit_or) KILN_SAME(bit_xor)
    KILN_SAME(min) KILN_SAME(max) KILN_SAME(pow) KILN_SAME(atan2) KILN_SAME(hypot)
    // clang-format on
#undef KILN_SAME
                              case Builtin::negate:
    return Op::neg;
  case Builtin::invert: return Op::bit_not;
  case Builtin::subtract: return Op::sub;
  case Builtin::multiply: return Op::mul;
  case Builtin::divide: return Op::div;
  case Builtin::remainder: return Op::rem;
    default: return std::nullopt;
  }
}

Value compute(Builtin function, const Value& a, const Value& b, const Value& c) {
  const DType type = a.type();
  if (is_floating(type) && Tracer::current().is_fast_math) {
    if (const std::optional<Value> fast = fast_version(function, a, b)) return *fast;
  }
  if (const std::optional<Op> op = instruction_of(function))
    return ir::info(*op).op_class == ir::OpClass::unary ? unary(*op, a) : binary(*op, a, b);
  switch (function) {
    case Builtin::abs: return is_floating(type) ? abs(a) : select(a < 0, -a, a);
    case Builtin::sign:
      return select(a > 0, constant(type, 1), select(a < 0, -constant(type, 1), a));
    case Builtin::round: return round_away(a);
    case Builtin::exp: return exp(a);
    case Builtin::tanh: return tanh(a);
    case Builtin::isnan: return isnan(a);
    case Builtin::isinf: return abs(a) == std::numeric_limits<double>::infinity();
    case Builtin::isfinite: return isfinite(a);
    case Builtin::reverse_bits: return reverse_bits(a);
    case Builtin::shift_left: return shift(Op::shl, a, b);
    case Builtin::shift_right: return shift(Op::shr, a, b);
    case Builtin::equal: return type == DType::boolean ? ~(a ^ b) : a == b;
    case Builtin::not_equal: return type == DType::boolean ? a ^ b : a != b;
    case Builtin::less: return a < b;
    case Builtin::less_equal: return a <= b;
    case Builtin::greater: return a > b;
    case Builtin::greater_equal: return a >= b;
    case Builtin::copysign: return copysign(a, b);
    case Builtin::mul_hi: return mul_hi(a, b);
    case Builtin::add_sat: return saturate(a, b, false);
    case Builtin::sub_sat: return saturate(a, b, true);
    case Builtin::fma: return fma(a, b, c);
    case Builtin::clamp: return min(max(a, b), c);
    default: return bit_count(function, a);
  }
}

}  // namespace

Value apply(Builtin function, std::initializer_list<Value> operands) {
  Tracer::current();
  std::array<Value, 3> x;
  std::ranges::copy(operands, x.begin());
  if (function == Builtin::select) return select(x[0], x[1], x[2]);
  const DType type = x[0].type();
  if (!is_half(type)) return compute(function, x[0], x[1], x[2]);
  for (Value& operand : x) operand = cast(operand, DType::f32);
  const Value result = function == Builtin::fma && !Tracer::current().is_fast_math
                           ? fma_to_odd(x[0], x[1], x[2])
                           : compute(function, x[0], x[1], x[2]);
  return result.type() == DType::f32 ? cast(result, type) : result;
}

Value saturating_cast(const Value& x, DType type) {
  if (is_half(x.type())) return saturating_cast(cast(x, DType::f32), type);
  const DType from = x.type();
  const int magnitude = bits_in(type) - (is_signed_integer(type) ? 1 : 0);
  if (is_floating(from)) {
    const double limit = std::ldexp(1.0, magnitude);
    const Value is_low = x <= (is_signed_integer(type) ? -limit : 0);
    const Value inside = cast(select((x < limit) & ~is_low, x, 0), type);
    return select(x >= limit, highest(type), select(is_low, lowest(type), inside));
  }
  Value clamped = x;
  if (is_signed_integer(from) && (!is_signed_integer(type) || size_of(type) < size_of(from)))
    clamped = max(clamped, cast(lowest(type), from));
  if (bits_in(from) - (is_signed_integer(from) ? 1 : 0) > magnitude)
    clamped = min(clamped, cast(highest(type), from));
  return cast(clamped, type);
}

std::size_t common_width(std::initializer_list<std::size_t> widths) {
  const std::size_t widest = std::max(widths);
  for (const std::size_t width : widths) {
    if (width != 0 && width != widest)
      Tracer::current().refuse("vectors of {} and {} components meet", width, widest);
  }
  return widest;
}

void check_component(std::size_t position, std::size_t width) {
  if (position >= width)
    Tracer::current().refuse("there is no component {} among {}", static_cast<int>(position),
                             width);
}

}  // namespace kiln::lang
