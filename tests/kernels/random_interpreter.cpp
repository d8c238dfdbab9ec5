// Runs a block one statement at a time, for all the threads that reach it. As a program has no
// races, any other order gives the same result.
#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "kernels/random_program.hpp"

namespace kiln::test::random_kernels {
namespace {

int along(const std::array<int, 3>& sizes, int linear, Bits axis) {
  for (Bits below = 0; below < axis; ++below) linear /= sizes.at(below);
  return linear % sizes.at(axis);
}

class Interpreter {
 public:
  Interpreter(const Program& program, int lanes, int block, Memory& memory)
      : program_(program),
        lanes_(lanes),
        block_(block),
        memory_(memory),
        variables_(program.threads(), std::vector<Bits>(program.variables)),
        jumps_(program.threads(), no_jump) {
    for (std::size_t i = 0; const Array& array : program.arrays) {
      const int copies = array.space == Space::local ? program.threads() : 1;
      if (array.contents.empty()) memory[i].assign(std::size_t{1} * array.size * copies, 0);
      ++i;
    }
  }

  void run(const Body& body, std::vector<int> threads) {
    for (const Statement& statement : body) {
      if (threads.empty()) return;
      run(statement, threads);
      std::erase_if(threads, [&](int thread) { return jumps_[thread] != no_jump; });
    }
  }

 private:
  using Threads = std::vector<int>;
  static constexpr Kind no_jump = Kind::declare;

  Bits& element(std::size_t array, const Expr& index, int thread) {
    const Array& declared = program_.arrays[array];
    const Bits position = value(index, thread);
    if (position >= static_cast<Bits>(declared.size))
      throw std::logic_error("the generator allowed an index that is out of range");
    return memory_[array][position + (declared.space == Space::local ? thread * declared.size : 0)];
  }

  Bits value(const Expr& expr, int thread) {
    const auto operand = [&](std::size_t i) {
      return i < expr.operands.size() ? value(expr.operands[i], thread) : 0;
    };
    const Bits number = expr.immediate;
    switch (expr.op) {
      case Op::constant: return number;
      case Op::variable: return variables_[thread][number];
      case Op::parameter: return program_.parameters.at(number);
      case Op::load: return element(number, expr.operands[0], thread);
      case Op::and_then: return operand(0) != 0 ? operand(1) : 0;
      case Op::or_else: return operand(0) != 0 ? 1 : operand(1);
      case Op::thread_index: return along(program_.block, thread, number);
      case Op::block_index: return along(program_.grid, block_, number);
      case Op::global_index:
        return along(program_.grid, block_, number) * program_.block.at(number) +
               along(program_.block, thread, number);
      case Op::grid_size: return program_.grid.at(number);
      case Op::lane_index: return thread % lanes_;
      case Op::subgroup_index: return thread / lanes_;
      default:
        return compute(expr.op, expr.type, expr.operands[0].type, operand(0), operand(1),
                       operand(2));
    }
  }

  /// `values` has one for each lane that exists.
  Bits across(const Expr& expr, const std::vector<Bits>& values, int thread) {
    const int lane = thread % lanes_;
    const auto live = static_cast<int>(values.size());
    const auto from = [&](int other) { return values[other >= 0 && other < live ? other : lane]; };
    const auto amount = [&] { return static_cast<int>(value(expr.operands[1], thread)); };
    const auto fold = [&](Op op, int count) {
      if (count == 0) return bits_of(expr.type, op == Op::multiply ? 1 : 0);
      Bits total = values[0];
      for (int i = 1; i < count; ++i) total = compute(op, expr.type, expr.type, total, values[i]);
      return total;
    };
    switch (expr.op) {
      case Op::shuffle:
      case Op::broadcast: return from(amount());
      case Op::shuffle_xor: return from(lane ^ amount());
      case Op::shuffle_up: return from(lane - amount());
      case Op::shuffle_down: return from(lane + amount());
      case Op::any: return fold(Op::bit_or, live);
      case Op::all: return fold(Op::bit_and, live);
      case Op::sum: return fold(Op::add, live);
      case Op::prod: return fold(Op::multiply, live);
      case Op::lane_min: return fold(Op::min, live);
      case Op::lane_max: return fold(Op::max, live);
      case Op::inclusive_sum: return fold(Op::add, lane + 1);
      case Op::exclusive_sum: return fold(Op::add, lane);
      case Op::inclusive_prod: return fold(Op::multiply, lane + 1);
      case Op::exclusive_prod: return fold(Op::multiply, lane);
      default: break;
    }
    Bits ballot = 0;
    for (int i = 0; i < live; ++i) ballot |= values[i] << i;
    return ballot;
  }

  void run_across(const Statement& statement, const Threads& threads) {
    const Expr& expr = statement.values[0];
    std::vector<std::vector<Bits>> subgroups(program_.threads());
    for (const int thread : threads)
      subgroups[thread / lanes_].push_back(value(expr.operands[0], thread));
    for (const int thread : threads)
      variables_[thread][statement.target] = across(expr, subgroups[thread / lanes_], thread);
  }

  /// Every thread reads before any writes.
  void write(const Statement& statement, const Threads& threads) {
    std::vector<std::pair<Bits*, Bits>> writes;
    for (const int thread : threads) {
      if (statement.kind == Kind::exchange && value(statement.values[2], thread) == 0) continue;
      writes.emplace_back(&element(statement.target, statement.values[0], thread),
                          value(statement.values[1], thread));
    }
    DType type = statement.values[1].type;
    // Atomic sums wrap.
    if (statement.op == Op::add || statement.op == Op::subtract)
      type = integer_type(size_of(type), false);
    for (const auto& [to, bits] : writes)
      *to = statement.op == Op::constant ? bits : compute(statement.op, type, type, *to, bits);
  }

  void choose(const Statement& statement, const Threads& threads) {
    const Expr& expr = statement.values[0];
    const auto last = static_cast<int>(statement.bodies.size()) - 1;
    std::vector<Threads> takers(last + 1);
    for (const int thread : threads) {
      const long double label = number_of(expr.type, value(expr, thread));
      if (statement.kind == Kind::branch) {
        takers[label != 0 ? 0 : 1].push_back(thread);
      } else if (label >= -2 && label < 2 * last) {
        takers[static_cast<int>(label + 2) / 2].push_back(thread);
      } else if (statement.op == Op::constant) {
        takers[last].push_back(thread);
      }
    }
    for (int i = 0; i <= last; ++i) run(statement.bodies[i], takers[i]);
  }

  void assign(int variable, const Expr& expr, const Threads& threads) {
    for (const int thread : threads) variables_[thread][variable] = value(expr, thread);
  }

  void loop(const Statement& statement, Threads threads) {
    const auto& [kind, counter, values, bodies, op] = statement;
    const DType type = values[0].type;
    // A range's bounds are computed once.
    std::vector<Bits> ends(program_.threads());
    std::vector<Bits> steps(program_.threads());
    for (const int thread : kind == Kind::range ? threads : Threads()) {
      ends[thread] = value(values[1], thread);
      steps[thread] = value(values[2], thread);
    }
    assign(counter, values[0], threads);
    const auto is_done = [&](int thread) {
      if (statement.kind != Kind::range) return value(statement.values[1], thread) == 0;
      return compute(number_of(type, steps[thread]) > 0 ? Op::less : Op::greater, DType::boolean,
                     type, variables_[thread][statement.target], ends[thread]) == 0;
    };
    while (!threads.empty()) {
      std::erase_if(threads, is_done);
      if (kind == Kind::while_loop) assign(counter, values[2], threads);
      run(bodies[0], threads);
      Threads staying;
      for (const int thread : threads) {
        if (jumps_[thread] == Kind::leave_kernel) continue;
        if (std::exchange(jumps_[thread], no_jump) == Kind::leave_loop) continue;
        staying.push_back(thread);
        Bits& index = variables_[thread][counter];
        if (kind == Kind::range) index = compute(Op::add, type, type, index, steps[thread]);
        if (kind == Kind::for_loop) index = value(values[2], thread);
      }
      threads = std::move(staying);
    }
  }

  void run(const Statement& statement, const Threads& threads) {
    switch (statement.kind) {
      case Kind::declare:
      case Kind::assign: return assign(statement.target, statement.values[0], threads);
      case Kind::across: return run_across(statement, threads);
      case Kind::store:
      case Kind::atomic:
      case Kind::exchange: return write(statement, threads);
      case Kind::barrier: return;
      case Kind::branch:
      case Kind::choice: return choose(statement, threads);
      case Kind::range:
      case Kind::while_loop:
      case Kind::for_loop: return loop(statement, threads);
      default:
        for (const int thread : threads) jumps_[thread] = statement.kind;
    }
  }

  const Program& program_;
  int lanes_;
  int block_;
  Memory& memory_;
  std::vector<std::vector<Bits>> variables_;
  /// The jump that each thread is in the middle of.
  std::vector<Kind> jumps_;
};

}  // namespace

Memory interpret(const Program& program, int subgroup_size) {
  Memory memory;
  for (const Array& array : program.arrays) memory.push_back(array.contents);
  std::vector<int> threads(program.threads());
  std::iota(threads.begin(), threads.end(), 0);
  for (int block = 0; block < program.blocks(); ++block)
    Interpreter(program, subgroup_size, block, memory).run(program.body, threads);
  return memory;
}

}  // namespace kiln::test::random_kernels
