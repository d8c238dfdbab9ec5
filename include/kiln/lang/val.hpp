#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/core/shape.hpp"
#include "kiln/lang/untyped.hpp"

// The values of the kernel language. None converts to `bool`, so a native `if` on one does not
// compile.
namespace kiln {

/// A struct of numbers, or of other such structs, that the host and the device share.
template <class T>
concept Struct = std::is_class_v<T> && std::is_trivially_copyable_v<T> && !Element<T>;

template <class T>
concept Real =
    std::is_floating_point_v<T> || std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
class Val;
template <class T>
class Var;
template <Element T>
class Vec;

namespace lang {

template <class X>
concept Traced = requires { typename std::remove_cvref_t<X>::traced_type; };
template <class X>
concept Number = std::is_arithmetic_v<std::remove_cvref_t<X>>;
template <Traced X>
using TypeOf = typename std::remove_cvref_t<X>::traced_type;

/// Whether every `From` is a `To`: the only conversions that happen unasked.
template <class From, class To>
concept Widens =
    std::is_same_v<From, To> || (Integer<From> && Integer<To> &&
                                 (std::is_signed_v<From> == std::is_signed_v<To>
                                      ? sizeof(From) <= sizeof(To)
                                      : std::is_signed_v<To> && sizeof(From) < sizeof(To)));

/// Whether a C++ number may stand for a `T`.
template <class X, class T>
concept LiteralFor =
    Number<X> && (Real<T> || (Integer<T> && std::is_integral_v<X>) || std::is_same_v<X, T>);

template <class S, class Field>
int offset_of(Field S::*member) {
  const auto object = std::bit_cast<S>(std::array<std::byte, sizeof(S)>{});
  return static_cast<int>(reinterpret_cast<const std::byte*>(&(object.*member)) -
                          reinterpret_cast<const std::byte*>(&object));
}

}  // namespace lang

/// An immutable value of one thread. Assigning to the C++ object only names another value.
template <class T>
class Val {
  static_assert(Element<T>, "a Val holds a number, a bool, or a trivially copyable struct");

 public:
  using traced_type = T;

  /// Zero.
  Val() = default;
  template <lang::LiteralFor<T> X>
  Val(X number) : value_(number) {}
  Val(T number)
    requires std::is_class_v<T>
      : value_(lang::constant_bits(dtype_of<T>, number.bits)) {}
  template <lang::Widens<T> Narrow>
  Val(const Val<Narrow>& x) : value_(lang::cast(x.value(), dtype_of<T>)) {}
  template <lang::Widens<T> Narrow>
  Val(const Var<Narrow>& x) : Val(x.get()) {}

  static Val of(const lang::Value& value) {
    Val result;
    result.value_ = value;
    return result;
  }
  static Val of_parts(const lang::Values& parts) { return of(parts[0]); }
  lang::Value value() const { return lang::cast(value_, dtype_of<T>); }
  lang::Values parts() const { return {value()}; }
  Val get() const { return *this; }

 private:
  lang::Value value_;
};

/// An immutable struct: `p[&Particle::mass]` is a field.
template <Struct S>
class Val<S> {
 public:
  using traced_type = S;

  /// All bytes zero.
  Val() : Val(std::bit_cast<S>(std::array<std::byte, sizeof(S)>{})) {}
  Val(const S& object) : words_(lang::constant_parts(&object, lang::form_of<S>)) {}

  template <class Field>
  Val<Field> operator[](Field S::*member) const {
    return Val<Field>::of_parts(
        lang::get_field(words_, lang::offset_of(member), lang::form_of<Field>));
  }
  /// A copy with one field changed.
  template <class Field>
  Val with(Field S::*member, const std::type_identity_t<Val<Field>>& value) const {
    return of_parts(lang::set_field(words_, lang::offset_of(member), value.parts()));
  }

  static Val of_parts(lang::Values words) { return Val(std::move(words), 0); }
  const lang::Values& parts() const { return words_; }
  Val get() const { return *this; }

 private:
  Val(lang::Values words, int /*tag*/) : words_(std::move(words)) {}

  lang::Values words_;
};

/// A short immutable vector, whose width is fixed when the kernel is traced. Operations work on
/// each component, and take a scalar for all of them.
template <Element T>
class Vec {
 public:
  using traced_type = T;

  Vec(std::initializer_list<Val<T>> components) : Vec(std::vector(components)) {}
  explicit Vec(const std::vector<Val<T>>& components) {
    for (const Val<T>& component : components) parts_.push_back(component.value());
    lang::check_component(0, parts_.size());
  }
  /// `width` times `value`.
  static Vec filled(int width, const Val<T>& value) {
    return Vec(std::vector(width > 0 ? static_cast<std::size_t>(width) : 0, value));
  }

  int width() const { return static_cast<int>(parts_.size()); }
  Val<T> operator[](int position) const {
    lang::check_component(static_cast<std::size_t>(position), parts_.size());
    return Val<T>::of(parts_[static_cast<std::size_t>(position)]);
  }
  /// A copy with one component changed.
  Vec with(int position, const Val<T>& value) const {
    lang::check_component(static_cast<std::size_t>(position), parts_.size());
    Vec result = *this;
    result.parts_[static_cast<std::size_t>(position)] = value.value();
    return result;
  }

  static Vec of_parts(lang::Values parts) { return Vec(std::move(parts), 0); }
  const lang::Values& parts() const { return parts_; }
  Vec get() const { return *this; }

 private:
  Vec(lang::Values parts, int /*tag*/) : parts_(std::move(parts)) {}

  lang::Values parts_;
};

namespace lang {

template <class T>
struct Immutable {
  using type = Val<T>;
};
template <class T>
struct Immutable<Vec<T>> {
  using type = Vec<T>;
};

// `+=` and its kin, for whatever has `=` and the plain operators.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KILN_UPDATE(symbol, qualifier, self)      \
  template <class X>                              \
  void operator symbol##=(const X& x) qualifier { \
    self = this->get() symbol x;                  \
  }
// clang-format off
#define KILN_COMPOUND_ASSIGNMENTS(qualifier, self)                  \
  KILN_UPDATE(+, qualifier, self) KILN_UPDATE(-, qualifier, self)   \
  KILN_UPDATE(*, qualifier, self) KILN_UPDATE(/, qualifier, self)   \
  KILN_UPDATE(%, qualifier, self) KILN_UPDATE(&, qualifier, self)   \
  KILN_UPDATE(|, qualifier, self) KILN_UPDATE(^, qualifier, self)   \
  KILN_UPDATE(<<, qualifier, self) KILN_UPDATE(>>, qualifier, self) \
  void operator++() qualifier { self = this->get() + 1; }           \
  void operator--() qualifier { self = this->get() - 1; }           \
  void operator++(int) qualifier { self = this->get() + 1; }        \
  void operator--(int) qualifier { self = this->get() - 1; }
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace lang

/// A mutable number, struct or `Vec` of one thread. As in C++, a copy is another variable.
template <class T>
class Var {
 public:
  using Content = typename lang::Immutable<T>::type;
  using traced_type = typename Content::traced_type;

  /// Zero.
  Var(lang::Location where = lang::Location::current()) : Var(Content(), where) {}
  template <class X>
    requires(std::is_convertible_v<const X&, Content> && !std::is_same_v<X, Var>)
  Var(const X& initial, lang::Location where = lang::Location::current()) {
    declare(initial, where);
  }
  Var(const Var& other, lang::Location where = lang::Location::current()) {
    declare(other.get(), where);
  }
  Var(Var&& other) noexcept = default;
  ~Var() = default;

  Var& operator=(const Var& other) {  // NOLINT(bugprone-unhandled-self-assignment): it is harmless
    assign(other.get());
    return *this;
  }
  template <class X>
    requires std::is_convertible_v<const X&, Content>
  Var& operator=(const X& value) {
    assign(value);
    return *this;
  }
  KILN_COMPOUND_ASSIGNMENTS(, *this)

  /// Its value now. Operations call this themselves.
  Content get() const {
    lang::Values parts;
    for (const lang::Value& variable : variables_) parts.push_back(lang::read(variable));
    return Content::of_parts(std::move(parts));
  }
  operator Content() const
    requires(!Element<T>)
  {
    return get();
  }
  /// A field of a struct, or a component of a vector.
  template <class Key>
  auto operator[](Key key) const {
    return get()[key];
  }
  template <class Key, class X>
  void set(Key key, const X& value) {
    assign(get().with(key, value));
  }

  const lang::Values& variables() const { return variables_; }

 private:
  void declare(const Content& initial, lang::Location where) {
    for (const lang::Value& part : initial.parts())
      variables_.push_back(lang::new_variable(part, where));
  }
  void assign(const Content& value) {
    const lang::Values& parts = value.parts();
    lang::common_width({parts.size(), variables_.size()});
    for (std::size_t i = 0; i < parts.size(); ++i) lang::write(variables_[i], parts[i]);
  }

  lang::Values variables_;
};

template <class T>
Var(const Val<T>&) -> Var<T>;
template <class T>
Var(const Vec<T>&) -> Var<Vec<T>>;
template <Element T>
Var(const T&) -> Var<T>;

}  // namespace kiln
