#pragma once

#include <type_traits>

#include "kiln/lang/val.hpp"

// Operators and functions of the kernel language, on `Val`, `Var`, `Vec` and array elements. The
// operands have one type: an integer may widen, a C++ number takes the type of what it meets, and
// anything else needs a `cast`.
namespace kiln {
namespace lang {

/// `void` where there is no common type, and `Untyped` for C++ numbers alone.
struct Untyped {};
template <class A, class B>
using Wider =
    std::conditional_t<std::is_same_v<A, Untyped> || (!std::is_same_v<B, Untyped> && Widens<A, B>),
                       B, std::conditional_t<std::is_same_v<B, Untyped> || Widens<B, A>, A, void>>;

template <class... X>
struct CommonOf {
  using type = Untyped;
};
template <class X, class... Rest>
struct CommonOf<X, Rest...> : CommonOf<Rest...> {};
template <Traced X, class... Rest>
struct CommonOf<X, Rest...> {
  using type = Wider<TypeOf<X>, typename CommonOf<Rest...>::type>;
};
template <class... X>
using Common = typename CommonOf<X...>::type;

template <class... X>
concept Mixable = (Traced<X> || ...) && Element<Common<X...>> &&
                  ((Traced<X> || LiteralFor<X, Common<X...>>)&&...);
template <class... X>
concept Numbers = Mixable<X...> && !std::is_same_v<Common<X...>, bool>;
template <class... X>
concept Reals = Mixable<X...> && Real<Common<X...>>;
template <class... X>
concept Integers = Mixable<X...> && Integer<Common<X...>>;
template <class... X>
concept Bits = Mixable<X...> && std::is_integral_v<Common<X...>>;
template <class... X>
concept Bools = Mixable<X...> && std::is_same_v<Common<X...>, bool>;

template <class X>
auto current(const X& x) {
  if constexpr (Traced<X>) {
    return x.get();
  } else {
    return Value(x);
  }
}

template <class X>
inline constexpr bool is_vec = false;
template <class T>
inline constexpr bool is_vec<Vec<T>> = true;

template <class X>
std::size_t width_of(const X& x) {
  if constexpr (is_vec<X>) return x.parts().size();
  return 0;
}

inline Value component(const Value& x, std::size_t /*position*/) { return x; }
template <class T>
Value component(const Val<T>& x, std::size_t /*position*/) {
  return x.value();
}
template <class T>
Value component(const Vec<T>& x, std::size_t position) {
  return x.parts()[position];
}

/// `function` of each component: a `Vec` if any operand is one, and otherwise a `Val`.
template <class Result, class Function, class... X>
auto each_of(Function function, const X&... x) {
  if constexpr ((is_vec<X> || ...)) {
    Values parts(common_width({width_of(x)...}));
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = function(component(x, i)...);
    return Vec<Result>::of_parts(std::move(parts));
  } else {
    return Val<Result>::of(function(component(x, 0)...));
  }
}

template <class Result, class... X>
auto builtin(Builtin function, const X&... x) {
  using T = Common<X...>;
  return each_of<std::conditional_t<std::is_void_v<Result>, T, Result>>(
      [&](const auto&... part) { return apply(function, {cast(part, dtype_of<T>)...}); },
      current(x)...);
}

}  // namespace lang

// `Result` is `void` for the operands' own type.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KILN_UNARY(name, function, Domain, Result)            \
  template <lang::Domain X>                                   \
  auto name(const X& x) {                                     \
    return lang::builtin<Result>(lang::Builtin::function, x); \
  }
#define KILN_BINARY(name, function, Domain, Result)              \
  template <class A, class B>                                    \
    requires lang::Domain<A, B>                                  \
  auto name(const A& a, const B& b) {                            \
    return lang::builtin<Result>(lang::Builtin::function, a, b); \
  }
#define KILN_REAL(name) KILN_UNARY(name, name, Reals, void)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
KILN_UNARY(operator-, negate, Numbers, void)
KILN_UNARY(operator~, invert, Integers, void)
KILN_UNARY(operator!, invert, Bools, void)
KILN_BINARY(operator+, add, Numbers, void)
KILN_BINARY(operator-, subtract, Numbers, void)
KILN_BINARY(operator*, multiply, Numbers, void)
KILN_BINARY(operator/, divide, Numbers, void)
KILN_BINARY(operator%, remainder, Integers, void)
KILN_BINARY(operator&, bit_and, Bits, void)
KILN_BINARY(operator|, bit_or, Bits, void)
KILN_BINARY(operator^, bit_xor, Bits, void)
KILN_BINARY(operator==, equal, Mixable, bool)
KILN_BINARY(operator!=, not_equal, Mixable, bool)
KILN_BINARY(operator<, less, Numbers, bool)
KILN_BINARY(operator<=, less_equal, Numbers, bool)
KILN_BINARY(operator>, greater, Numbers, bool)
KILN_BINARY(operator>=, greater_equal, Numbers, bool)

KILN_UNARY(abs, abs, Numbers, void)
KILN_UNARY(sign, sign, Numbers, void)
// NaN propagates.
KILN_BINARY(min, min, Numbers, void)
KILN_BINARY(max, max, Numbers, void)

KILN_REAL(sqrt) KILN_REAL(rsqrt) KILN_REAL(cbrt)
// `round` takes halves away from zero, and `rint` to even.
KILN_REAL(floor) KILN_REAL(ceil) KILN_REAL(trunc) KILN_REAL(round) KILN_REAL(rint)
KILN_REAL(exp) KILN_REAL(exp2) KILN_REAL(expm1)
KILN_REAL(log) KILN_REAL(log2) KILN_REAL(log10) KILN_REAL(log1p)
KILN_REAL(sin) KILN_REAL(cos) KILN_REAL(tan) KILN_REAL(asin) KILN_REAL(acos) KILN_REAL(atan)
KILN_REAL(sinh) KILN_REAL(cosh) KILN_REAL(tanh) KILN_REAL(asinh) KILN_REAL(acosh) KILN_REAL(atanh)
KILN_REAL(erf) KILN_REAL(erfc)
KILN_UNARY(isnan, isnan, Reals, bool)
KILN_UNARY(isinf, isinf, Reals, bool)
KILN_UNARY(isfinite, isfinite, Reals, bool)
KILN_BINARY(pow, pow, Reals, void)
KILN_BINARY(atan2, atan2, Reals, void)
KILN_BINARY(hypot, hypot, Reals, void)
KILN_BINARY(copysign, copysign, Reals, void)
KILN_BINARY(fmod, remainder, Reals, void)

KILN_UNARY(popcount, popcount, Integers, int)
KILN_UNARY(countl_zero, countl_zero, Integers, int)
KILN_UNARY(countr_zero, countr_zero, Integers, int)
KILN_UNARY(reverse_bits, reverse_bits, Integers, void)
// The upper half of the full product.
KILN_BINARY(mul_hi, mul_hi, Integers, void)
KILN_BINARY(add_sat, add_sat, Integers, void)
KILN_BINARY(sub_sat, sub_sat, Integers, void)
// clang-format on

#undef KILN_UNARY
#undef KILN_BINARY
#undef KILN_REAL

            namespace lang {

  template <class A, class B>
  auto shift(Builtin direction, const A& a, const B& count) {
    return each_of<TypeOf<A>>(
        [&](const Value& x, const Value& n) {
          return apply(direction, {x, cast(n, x.type())});
        },
        current(a), current(count));
  }

  template <class A, class B>
  Val<bool> logical(Builtin function, const A& a, B&& b) {
    if constexpr (Traced<A> && Traced<B> && !std::is_lvalue_reference_v<B>) {
      if constexpr (std::is_same_v<A, Var<bool>>) {
        require_no_short_circuit(a.variables()[0], b.get().value());
      } else {
        require_no_short_circuit(a.value(), b.get().value());
      }
    }
    return builtin<bool>(function, a, b);
  }

}  // namespace lang

// The count may have any integer type, and is taken modulo the number of bits.
template <lang::Integers A, class B>
  requires lang::Integers<B> || Integer<B>
auto operator<<(const A& a, const B& count) {
  return lang::shift(lang::Builtin::shift_left, a, count);
}
template <lang::Integers A, class B>
  requires lang::Integers<B> || Integer<B>
auto operator>>(const A& a, const B& count) {
  return lang::shift(lang::Builtin::shift_right, a, count);
}
template <Integer A, lang::Integers B>
auto operator<<(A a, const B& count) {
  return Val<A>(a) << count;
}
template <Integer A, lang::Integers B>
auto operator>>(A a, const B& count) {
  return Val<A>(a) >> count;
}

// Both sides are computed, so a right side that reads memory is refused: see `KILN_AND`.
template <class A, class B>
  requires lang::Bools<A, std::remove_cvref_t<B>>
Val<bool> operator&&(const A& a, B&& b) {
  return lang::logical(lang::Builtin::bit_and, a, std::forward<B>(b));
}
template <class A, class B>
  requires lang::Bools<A, std::remove_cvref_t<B>>
Val<bool> operator||(const A& a, B&& b) {
  return lang::logical(lang::Builtin::bit_or, a, std::forward<B>(b));
}

/// `a * b + c`, rounded once. Without `fast_math`, nothing else is.
template <class A, class B, class C>
  requires lang::Numbers<A, B, C>
auto fma(const A& a, const B& b, const C& c) {
  return lang::builtin<void>(lang::Builtin::fma, a, b, c);
}

template <class X, class Low, class High>
  requires lang::Numbers<X, Low, High>
auto clamp(const X& x, const Low& low, const High& high) {
  return lang::builtin<void>(lang::Builtin::clamp, x, low, high);
}

/// Both `a` and `b` are computed.
template <lang::Bools Condition, class A, class B>
  requires lang::Mixable<A, B> || (Element<A> && std::is_same_v<A, B>)
auto select(const Condition& condition, const A& a, const B& b) {
  using T = std::conditional_t<lang::Mixable<A, B>, lang::Common<A, B>, A>;
  return lang::each_of<T>(
      [](const lang::Value& c, const lang::Value& x, const lang::Value& y) {
        return lang::apply(lang::Builtin::select,
                           {c, lang::cast(x, dtype_of<T>), lang::cast(y, dtype_of<T>)});
      },
      lang::current(condition), lang::current(a), lang::current(b));
}

/// As `static_cast`. A float that the integer type cannot hold gives an unspecified value.
template <Element To, lang::Mixable X>
auto cast(const X& x) {
  return lang::each_of<To>([](const lang::Value& part) { return lang::cast(part, dtype_of<To>); },
                           x.get());
}

/// The nearest value towards zero that `To` holds; zero for NaN.
template <Integer To, lang::Numbers X>
auto saturating_cast(const X& x) {
  return lang::each_of<To>(
      [](const lang::Value& part) { return lang::saturating_cast(part, dtype_of<To>); }, x.get());
}

template <Element To, lang::Numbers X>
  requires(sizeof(To) == sizeof(lang::TypeOf<X>) && !std::is_same_v<To, bool>)
auto bitcast(const X& x) {
  return lang::each_of<To>(
      [](const lang::Value& part) { return lang::bitcast(part, dtype_of<To>); }, x.get());
}

namespace lang {

template <class X>
concept Vectors = Numbers<X> && is_vec<decltype(std::declval<X>().get())>;

/// 16-bit floats are summed in f32.
template <class X>
using SumOf = std::conditional_t<std::is_class_v<TypeOf<X>>, float, TypeOf<X>>;

}  // namespace lang

/// Of a vector's components.
template <lang::Vectors X>
Val<lang::TypeOf<X>> sum(const X& x) {
  const auto wide = cast<lang::SumOf<X>>(x);
  Val<lang::SumOf<X>> total = wide[0];
  for (int i = 1; i < wide.width(); ++i) total = total + wide[i];
  return cast<lang::TypeOf<X>>(total);
}

template <lang::Vectors A, lang::Vectors B>
  requires std::is_same_v<lang::TypeOf<A>, lang::TypeOf<B>>
Val<lang::TypeOf<A>> dot(const A& a, const B& b) {
  return cast<lang::TypeOf<A>>(sum(cast<lang::SumOf<A>>(a) * cast<lang::SumOf<A>>(b)));
}

template <lang::Vectors X>
  requires lang::Reals<X>
Val<lang::TypeOf<X>> length(const X& x) {
  const auto wide = cast<lang::SumOf<X>>(x);
  return cast<lang::TypeOf<X>>(sqrt(dot(wide, wide)));
}

template <lang::Vectors X>
  requires lang::Reals<X>
Vec<lang::TypeOf<X>> normalize(const X& x) {
  const auto wide = cast<lang::SumOf<X>>(x);
  return cast<lang::TypeOf<X>>(wide / length(wide));
}

}  // namespace kiln
