#pragma once

#include <initializer_list>
#include <random>
#include <vector>

#include "kernels/random_program.hpp"

namespace kiln::test::random_kernels {

/// The largest group of threads that is sure to agree on a value, or to take the same path.
enum class Level : std::uint8_t { block, subgroup, thread };

Expr literal(DType type, long double number);
inline Expr literal(int number) { return literal(DType::i32, number); }
/// Its type follows from the operands'.
Expr make(Op op, std::vector<Expr> operands);
Expr convert(DType type, Expr x, Op op = Op::cast);
/// Zero in place of a NaN, whose bits are unspecified.
Expr without_nan(const Expr& x);

class Generator {
 public:
  Generator(std::uint64_t seed, bool has_f64) : random_(seed), has_f64_(has_f64) {}

  Program run() &&;

 private:
  struct Variable {
    Expr name;
    Level level;
    /// A loop's, which its body must not change.
    bool is_counter = false;
  };

  /// An `int` whose bounds are known, so that it needs no guards that would hide its pattern.
  struct Bounded {
    Expr expr;
    int low;
    int high;
  };

  /// How the threads share an array that they write.
  struct Use {
    /// Each has `run` elements from `run * slot`.
    Expr slot{};
    int run = 1;
    /// If not `constant`, the only atomic operation on it.
    Op combine = Op::constant;
    /// One thread of each block writes one element.
    bool is_for_leader = false;
    bool is_readable = true;
  };

  /// Where a statement is. A jump is allowed only if it leaves its loop or kernel no more divergent
  /// than was planned.
  struct Context {
    Level control;
    int depth = 0;
    int loops = 0;
    bool may_leave_loop = false;
    bool may_return = true;
  };

  // The standard's distributions differ between libraries.
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool chance(int percent) { return between(0, 99) < percent; }
  template <class T>
  T one_of(std::initializer_list<T> options) {
    return options.begin()[random_() % options.size()];
  }
  template <class T>
  T one_of(const std::vector<T>& options) {
    return options[random_() % options.size()];
  }

  // random_expressions.cpp
  DType any_type();
  Bits any_bits(DType type);
  Expr thread_in_block();
  Expr block_in_grid();
  Expr thread_in_grid();
  Bounded position(Level level);
  Bounded bounded(Level level, int depth);
  Expr index(int size, Level level, int depth);
  Expr own_index(int array, int depth);
  Expr load(int array, Level level, int depth);
  Expr leaf(DType type, Level level, int depth);
  Expr conversion(DType type, Level level, int depth);
  Expr condition(Level level, int depth);
  Expr integer(DType type, Level level, int depth);
  Expr real(DType type, Level level, int depth);
  Expr value(DType type, Level level, int depth);

  // random_generator.cpp
  void choose_shape();
  void add_array(Space space, DType type, int size, Use use);
  void add_arrays();
  Expr permutation(const Expr& position, int count);
  std::vector<int> arrays_in(Space space) const;

  // random_statements.cpp
  Op any_atomic();
  Level level_from(Level least);
  Statement declare(Expr initial, Level level);
  void assign(Body& body, Level control);
  void across(Body& body, Level control);
  Statement write();
  Statement exchange(int array);
  Statement branch(Context context);
  Statement loop(Context context);
  void add_statement(Body& body, const Context& context);
  void digest(Body& body, std::size_t first_variable);
  Body nested(Context context);

  std::mt19937_64 random_;
  bool has_f64_;
  Program program_;
  /// A few for each program, so that values flow from one statement to another.
  std::vector<DType> types_;
  std::vector<Use> uses_;
  /// Those in scope. The first is a digest of those that have gone out of it.
  std::vector<Variable> variables_;
  std::vector<Bounded> counters_;
  std::vector<Level> counter_levels_;
  bool has_barriers_ = false;
  int statements_left_ = 0;
};

}  // namespace kiln::test::random_kernels
