#include <cstring>
#include <stdexcept>

#include "kernels/random_typed.hpp"

namespace kiln::test::random_kernels {
namespace {

using Operands = std::vector<AnyVal>;

template <class T>
AnyVal on_integers(Op op, const Val<T>& a, const Val<T>& b) {
  switch (op) {
    case Op::remainder: return a % b;
    case Op::invert: return ~a;
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left: return a << b;
    case Op::shift_right: return a >> b;
    case Op::popcount: return popcount(a);
    case Op::countl_zero: return countl_zero(a);
    case Op::countr_zero: return countr_zero(a);
    case Op::reverse_bits: return reverse_bits(a);
    case Op::mul_hi: return mul_hi(a, b);
    case Op::add_sat: return add_sat(a, b);
    case Op::sub_sat: return sub_sat(a, b);
    default: throw std::logic_error("not an operation on integers");
  }
}

template <class T>
AnyVal on_floats(Op op, const Val<T>& a, const Val<T>& b) {
  switch (op) {
    case Op::remainder: return fmod(a, b);
    case Op::sqrt: return sqrt(a);
    case Op::floor: return floor(a);
    case Op::ceil: return ceil(a);
    case Op::trunc: return trunc(a);
    case Op::round: return round(a);
    case Op::rint: return rint(a);
    case Op::copysign: return copysign(a, b);
    case Op::isnan: return isnan(a);
    case Op::isinf: return isinf(a);
    case Op::isfinite: return isfinite(a);
    default: throw std::logic_error("not an operation on floats");
  }
}

template <class T>
AnyVal on_numbers(Op op, const Val<T>& a, const Val<T>& b, const Val<T>& c) {
  switch (op) {
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    case Op::greater: return a > b;
    case Op::greater_equal: return a >= b;
    case Op::negate: return -a;
    case Op::abs: return abs(a);
    case Op::sign: return sign(a);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::min: return min(a, b);
    case Op::max: return max(a, b);
    case Op::clamp: return clamp(a, b, c);
    case Op::fma: return fma(a, b, c);
    case Op::sum: return subgroup_sum(a);
    case Op::prod: return subgroup_prod(a);
    case Op::lane_min: return subgroup_min(a);
    case Op::lane_max: return subgroup_max(a);
    case Op::inclusive_sum: return subgroup_inclusive_sum(a);
    case Op::exclusive_sum: return subgroup_exclusive_sum(a);
    case Op::inclusive_prod: return subgroup_inclusive_prod(a);
    case Op::exclusive_prod: return subgroup_exclusive_prod(a);
    default: break;
  }
  if constexpr (Real<T>) {
    return on_floats(op, a, b);
  } else {
    return on_integers(op, a, b);
  }
}

AnyVal on_bools(Op op, const Val<bool>& a, const Val<bool>& b) {
  switch (op) {
    case Op::invert: return !a;
    case Op::bit_and: return a && b;
    case Op::bit_or: return a || b;
    case Op::bit_xor: return a ^ b;
    case Op::ballot: return subgroup_ballot(a);
    case Op::any: return subgroup_any(a);
    case Op::all: return subgroup_all(a);
    default: throw std::logic_error("not an operation on bools");
  }
}

template <class From>
AnyVal convert(const Expr& expr, const Val<From>& x) {
  return with_type(expr.type, [&]<class To>(To) -> AnyVal {
    if constexpr (requires { saturating_cast<To>(x); }) {
      if (expr.op == Op::saturating_cast) return saturating_cast<To>(x);
    }
    if constexpr (requires { bitcast<To>(x); }) {
      if (expr.op == Op::bitcast) return bitcast<To>(x);
    }
    return cast<To>(x);
  });
}

template <class T>
AnyVal on_type(const Expr& expr, const Operands& operands) {
  const auto x = [&](std::size_t i) -> const Val<T>& {
    return as<T>(operands[std::min(i, operands.size() - 1)]);
  };
  switch (expr.op) {
    case Op::constant: {
      T number{};
      std::memcpy(static_cast<void*>(&number), &expr.immediate, sizeof number);
      return Val<T>(number);
    }
    case Op::cast:
    case Op::saturating_cast:
    case Op::bitcast: return convert(expr, x(0));
    case Op::select: return select(as<bool>(operands[0]), x(1), x(2));
    case Op::equal: return x(0) == x(1);
    case Op::not_equal: return x(0) != x(1);
    case Op::shuffle: return subgroup_shuffle(x(0), as<int>(operands[1]));
    case Op::shuffle_xor: return subgroup_shuffle_xor(x(0), as<int>(operands[1]));
    case Op::shuffle_up: return subgroup_shuffle_up(x(0), as<int>(operands[1]));
    case Op::shuffle_down: return subgroup_shuffle_down(x(0), as<int>(operands[1]));
    case Op::broadcast:
      return subgroup_broadcast(x(0), static_cast<int>(expr.operands[1].immediate));
    default: break;
  }
  if constexpr (std::is_same_v<T, bool>) {
    return on_bools(expr.op, x(0), x(1));
  } else {
    return on_numbers(expr.op, x(0), x(1), x(2));
  }
}

}  // namespace

AnyVal emit_operation(const Expr& expr, const Operands& operands) {
  const bool has_own_type = expr.op == Op::constant || expr.op == Op::select;
  return with_type(has_own_type ? expr.type : expr.operands[0].type,
                   [&]<class T>(T) { return on_type<T>(expr, operands); });
}

}  // namespace kiln::test::random_kernels
