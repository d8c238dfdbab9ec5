#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

namespace kiln::kernels {

/// An integer that is known while planning, but may differ on the plan's next run.
///
/// Arithmetic on it is recorded in the thread's `SizeProgram`, and so is the outcome of every
/// comparison. A plan therefore holds for exactly those sizes that would have led to the same
/// decisions, and no code has to list its size classes.
class Size {
 public:
  Size(std::int64_t literal = 0) : value_(literal) {}

  /// Whether it is this constant on every run. Records nothing.
  bool is_literal(std::int64_t value) const { return step_ < 0 && value_ == value; }
  /// Its value on the run being planned, for choices that stay correct for any other.
  std::int64_t estimate() const { return value_; }
  /// Its value, which the plan then requires.
  std::int64_t pin() const;
  std::optional<std::int64_t> literal() const {
    return step_ < 0 ? std::optional(value_) : std::nullopt;
  }

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator/(const Size& a, const Size& b);
  friend Size operator%(const Size& a, const Size& b);
  friend Size min(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);
  friend bool operator==(const Size& a, const Size& b);
  friend bool operator<(const Size& a, const Size& b);
  friend bool operator>(const Size& a, const Size& b) { return b < a; }
  friend bool operator<=(const Size& a, const Size& b) { return !(b < a); }
  friend bool operator>=(const Size& a, const Size& b) { return !(a < b); }

 private:
  friend class SizeProgram;

  std::int64_t value_;
  int step_ = -1;
};

inline Size abs(const Size& size) { return max(size, 0 - size); }

Size product(std::span<const Size> sizes);

/// The arithmetic and the comparisons that planning did on sizes, to be repeated on new ones.
class SizeProgram {
 public:
  enum class Op : std::uint8_t { input, literal, add, sub, mul, div, rem, min, max, equal, less };

  /// Makes `program` the thread's current one for a scope.
  class Recording {
   public:
    explicit Recording(SizeProgram& program);
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording();
  };

  static Size input(int position, std::int64_t value);
  static Size apply(Op op, const Size& a, const Size& b);
  /// Where `run` puts the value of `size`.
  static int slot_of(const Size& size);
  static bool holds(Op comparison, const Size& a, const Size& b) {
    return apply(comparison, a, b).value_ != 0;
  }

  /// Fills `slots`. False if a comparison comes out differently.
  bool run(std::span<const std::int64_t> inputs, std::vector<std::int64_t>& slots) const;

 private:
  struct Step {
    Op op;
    int a;
    int b;
    /// The literal, or the outcome that a comparison must have.
    std::int64_t constant;
  };

  int add(Step step);

  std::vector<Step> steps_;
  std::map<std::tuple<Op, int, int, std::int64_t>, int> known_;
};

}  // namespace kiln::kernels
