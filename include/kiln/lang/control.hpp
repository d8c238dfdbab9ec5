#pragma once

#include <iterator>
#include <string_view>

#include "kiln/lang/math.hpp"

// Control flow on the device. Native `if` and `for` run while the kernel is traced, and so select
// and unroll.
namespace kiln {
namespace lang {

inline Value condition(const Val<bool>& value) { return value.value(); }

template <class T>
class Range {
 public:
  Range(const Val<T>& begin, const Val<T>& end, const Val<T>& step, Location where)
      : loop_(begin.value(), end.value(), step.value(), where) {}

  struct Turn {
    Val<T> operator*() const { return Val<T>::of(loop->index()); }
    void operator++() const { loop->close(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !loop->is_open(); }

    Loop* loop;
  };

  Turn begin() { return {&loop_}; }
  std::default_sentinel_t end() const { return {}; }

 private:
  Loop loop_;
};

/// At least an `int`.
template <class... X>
using Counter = std::conditional_t<(Traced<X> || ...), Common<X...>,
                                   std::common_type_t<std::conditional_t<Traced<X>, int, X>...>>;
template <class... X>
using IndexOf = decltype(+Counter<X...>());

template <class Right>
Val<bool> short_circuit(const Val<bool>& left, bool goes_on_if, Right right,
                        Location where = Location::current()) {
  Var<bool> result(left, where);
  for (Branch branch((left == goes_on_if).value(), where); branch.is_open(); branch.next()) {
    if (branch.is_then()) result = right();
  }
  return result;
}

struct Format {
  template <class Text>
    requires std::is_convertible_v<const Text&, std::string_view>
  Format(const Text& given, Location location = Location::current())
      : text(given), where(location) {}

  std::string_view text;
  Location where;
};

}  // namespace lang

/// For a range-`for` that runs on the device: `begin`, `begin + step`, ... up to but without `end`.
/// Only a step that is a C++ number may be negative.
template <class Begin, class End, class Step = int>
  requires Integer<lang::Counter<Begin, End, Step>>
lang::Range<lang::IndexOf<Begin, End, Step>> range(
    const Begin& begin, const End& end, const Step& step = 1,
    lang::Location where = lang::Location::current()) {
  return {begin, end, step, where};
}

template <class End>
  requires Integer<lang::Counter<End>>
lang::Range<lang::IndexOf<End>> range(const End& end,
                                      lang::Location where = lang::Location::current()) {
  return {0, end, 1, where};
}

/// As `printf`, with sizes such as `l` optional. The text appears on stdout when the host next
/// waits for the stream.
template <class... X>
  requires((lang::Mixable<X> || Element<X>) && ...)
void device_printf(lang::Format format, const X&... values) {
  const auto scalar = []<class Y>(const Y& value) {
    if constexpr (lang::Traced<Y>) {
      return value.get().value();
    } else {
      return Val<Y>(value).value();
    }
  };
  lang::print(format.text, {scalar(values)...}, format.where);
}

/// If it fails, the thread goes on, and the host's next wait for the stream throws `KernelError`.
inline void device_assert(const Val<bool>& condition, std::string_view message = "",
                          lang::Location where = lang::Location::current()) {
  lang::assert_that(condition.value(), message, where);
}

}  // namespace kiln

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KILN_HERE ::kiln::lang::Location::current()
#define KILN_JOIN(a, b) a##b
#define KILN_NAME(number) KILN_JOIN(kiln_scope_, number)
#define KILN_BRANCH(name, value)                                                 \
  for (::kiln::lang::Branch name(value, KILN_HERE); name.is_open(); name.next()) \
    if (name.is_then())
#define KILN_LOOP(name, test_value, update)                              \
  for (::kiln::lang::Loop name(KILN_HERE);                               \
       name.is_open() && name.test(::kiln::lang::condition(test_value)); \
       name.end_body(), static_cast<void>(update), name.close())

/// A native `else` may follow.
#define KILN_IF(...) KILN_BRANCH(KILN_NAME(__COUNTER__), ::kiln::lang::condition(__VA_ARGS__))
#define KILN_WHILE(...) KILN_LOOP(KILN_NAME(__COUNTER__), (__VA_ARGS__), 0)
#define KILN_FOR(start, test_value, update) \
  if (start; false) {                       \
  } else                                    \
    KILN_LOOP(KILN_NAME(__COUNTER__), test_value, update)

/// Cases do not fall through, and the default comes last.
#define KILN_SWITCH(...)                                                                         \
  if (const ::kiln::lang::Switch KILN_NAME(__COUNTER__)((__VA_ARGS__).get().value(), KILN_HERE); \
      false) {                                                                                   \
  } else
#define KILN_CASE(...) \
  KILN_BRANCH(KILN_NAME(__COUNTER__), ::kiln::lang::Switch::matches({__VA_ARGS__}, KILN_HERE))
#define KILN_DEFAULT KILN_CASE()

// These two concern the innermost loop that runs on the device, even inside a switch.
#define KILN_BREAK ::kiln::lang::jump(::kiln::lang::Jump::leave_loop, KILN_HERE)
#define KILN_CONTINUE ::kiln::lang::jump(::kiln::lang::Jump::next_turn, KILN_HERE)
/// Ends the thread, even from a helper function.
#define KILN_RETURN ::kiln::lang::jump(::kiln::lang::Jump::leave_kernel, KILN_HERE)

// The right side runs only if the left does not decide.
#define KILN_AND(left, right) \
  ::kiln::lang::short_circuit(left, true, [&]() -> ::kiln::Val<bool> { return right; })
#define KILN_OR(left, right) \
  ::kiln::lang::short_circuit(left, false, [&]() -> ::kiln::Val<bool> { return right; })
// NOLINTEND(bugprone-macro-parentheses)
