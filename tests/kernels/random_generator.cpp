// The shape of a random program: its launch, its arrays, and its first and last statements.
#include "kernels/random_generator.hpp"

#include <numeric>

namespace kiln::test::random_kernels {

void Generator::choose_shape() {
  using Sizes = std::array<int, 3>;
  program_.block = one_of<Sizes>({{32, 1, 1},
                                  {64, 1, 1},
                                  {96, 1, 1},
                                  {16, 1, 1},
                                  {16, 4, 1},
                                  {32, 2, 1},
                                  {8, 4, 2},
                                  {1, 32, 2},
                                  {between(1, 80), 1, 1},
                                  {between(1, 80), 1, 1},
                                  {between(1, 20), between(2, 4), 1},
                                  {between(1, 6), between(1, 4), between(2, 3)}});
  program_.grid =
      one_of<Sizes>({{1, 1, 1}, {2, 1, 1}, {3, 1, 1}, {3, 1, 1}, {2, 2, 1}, {1, 2, 2}, {2, 1, 2}});
  program_.bounds_checks = chance(50);
  const int all = program_.threads() * program_.blocks();
  program_.parameters = {between(all / 2, all), between(0, program_.threads())};
}

void Generator::add_array(Space space, DType type, int size, Use use) {
  Array array{space, type, size};
  for (int i = 0; space <= Space::output && i < size; ++i) array.contents.push_back(any_bits(type));
  program_.arrays.push_back(std::move(array));
  uses_.push_back(std::move(use));
}

Expr Generator::permutation(const Expr& position, int count) {
  if (chance(50)) return position;
  if (chance(50)) return make(Op::subtract, {literal(count - 1), position});
  int factor = between(1, 5);
  while (std::gcd(factor, count) != 1) ++factor;
  const Expr scaled = make(Op::multiply, {position, literal(factor)});
  return make(Op::remainder,
              {make(Op::add, {scaled, {Op::parameter, DType::i32}}), literal(count)});
}

void Generator::add_arrays() {
  const int all = program_.threads() * program_.blocks();
  add_array(Space::output, DType::u32, all, {.slot = thread_in_grid()});
  for (const DType type : types_) {
    add_array(Space::input, type, between(1, 4) * all + between(0, 8), {});
    const int run = one_of({1, 1, 2, 3, 4});
    add_array(Space::output, type, all * run, {permutation(thread_in_grid(), all), run});
    if (chance(35)) add_array(Space::local, type, one_of({1, 3, 4, 9, 70}), {});
    if (has_barriers_ && chance(50))
      add_array(Space::shared, type, program_.threads(), {.is_readable = false});
  }
  add_array(Space::output, one_of(types_), program_.blocks(),
            {.slot = literal(between(0, program_.threads() - 1)),
             .is_for_leader = true,
             .is_readable = false});
  for (int i = 0; i < 2; ++i) {
    add_array(Space::output, one_of({DType::i32, DType::u32, DType::i64, DType::u64}),
              one_of({1, 7, all}), {.combine = any_atomic(), .is_readable = false});
  }
}

std::vector<int> Generator::arrays_in(Space space) const {
  std::vector<int> found;
  for (int i = 0; i < std::ssize(uses_); ++i) {
    if (program_.arrays[i].space == space) found.push_back(i);
  }
  return found;
}

Program Generator::run() && {
  choose_shape();
  types_ = {DType::i32, any_type(), any_type(), any_type()};
  has_barriers_ = chance(60);
  add_arrays();
  Body& body = program_.body;
  body.push_back(declare(literal(DType::u32, 1), Level::thread));
  for (const int array : arrays_in(Space::shared)) body.push_back(exchange(array));
  for (const DType type : types_)
    body.push_back(declare(value(type, Level::thread, 1), Level::thread));
  body.push_back(declare(value(one_of(types_), Level::block, 1), Level::block));
  // Once some threads may have returned, the rest can no longer work together.
  for (const Level control : {Level::block, Level::subgroup, Level::thread}) {
    statements_left_ = control == Level::block ? between(6, 18) : between(0, 7);
    if (control == Level::thread && chance(30)) {
      const Expr is_outside =
          make(Op::greater_equal, {thread_in_grid(), {Op::parameter, DType::i32}});
      body.push_back({Kind::branch, 0, {is_outside}, {{{Kind::leave_kernel}}, {}}});
    }
    while (statements_left_ > 0) add_statement(body, {control});
  }
  digest(body, 1);
  const Expr before = load(0, Level::thread, 0);
  body.push_back(
      {Kind::store, 0, {thread_in_grid(), make(Op::bit_xor, {before, variables_[0].name})}});
  return std::move(program_);
}

Program generate(std::uint64_t seed, bool has_f64) { return Generator(seed, has_f64).run(); }

}  // namespace kiln::test::random_kernels
