// Random expressions. Operands are guarded wherever a result would otherwise be unspecified.
#include <algorithm>
#include <cmath>

#include "kernels/random_generator.hpp"

namespace kiln::test::random_kernels {

Expr literal(DType type, long double number) {
  return {Op::constant, type, {}, bits_of(type, number)};
}

Expr make(Op op, std::vector<Expr> operands) {
  DType type = operands[op == Op::select ? 1 : 0].type;
  if ((op >= Op::equal && op <= Op::greater_equal) || (op >= Op::isnan && op <= Op::isfinite))
    type = DType::boolean;
  if (op >= Op::popcount && op <= Op::countr_zero) type = DType::i32;
  return {op, op == Op::ballot ? DType::u32 : type, std::move(operands)};
}

Expr convert(DType type, Expr x, Op op) {
  if (x.type == type) return x;
  return {op, type, {std::move(x)}};
}

Expr without_nan(const Expr& x) {
  if (!is_floating(x.type)) return x;
  return make(Op::select, {make(Op::isnan, {x}), literal(x.type, 0), x});
}

DType Generator::any_type() { return static_cast<DType>(between(0, has_f64_ ? 12 : 11)); }

Bits Generator::any_bits(DType type) {
  if (type == DType::boolean || chance(30)) return wrap(type, random_());
  if (is_integer(type)) {
    const Bits power = Bits{1} << (chance(50) ? width_of(type) - 1 : between(0, 63));
    // Half a step of bf16, f16 or f32 above it is a tie.
    const Bits edge = power + (chance(30) ? power >> one_of({8, 11, 24}) : 0);
    return wrap(type, chance(55) ? between(-4, 12) : edge + between(-1, 1));
  }
  if (chance(60)) return bits_of(type, between(-400, 400) / one_of({1.0, 2.0, 7.0, 64.0}));
  if (chance(40)) return bits_of(type, one_of({0.0, -0.0, HUGE_VAL, -HUGE_VAL, std::nan("")}));
  // Beside a tie or the end of an integer type; below zero is a NaN, and above it a denormal.
  const double edge = one_of({0.0, 0.5, 1.0, 257.0, 2049.0, 0x1p7, 0x1p15, 0x1p31, 0x1p32, 0x1p63});
  return wrap(type, bits_of(type, chance(70) ? edge : -edge) + between(-1, 1));
}

namespace {

Expr linear(Op op, const std::array<int, 3>& sizes) {
  Expr sum{op, DType::i32};
  for (int axis = 1, below = sizes[0]; axis < 3; below *= sizes.at(axis++)) {
    if (sizes.at(axis) == 1) continue;
    const Expr along{op, DType::i32, {}, static_cast<Bits>(axis)};
    sum = make(Op::add, {sum, make(Op::multiply, {along, literal(below)})});
  }
  return sum;
}

}  // namespace

Expr Generator::thread_in_block() { return linear(Op::thread_index, program_.block); }
Expr Generator::block_in_grid() { return linear(Op::block_index, program_.grid); }
Expr Generator::thread_in_grid() {
  if (program_.threads() == program_.block[0] && program_.blocks() == program_.grid[0])
    return {Op::global_index, DType::i32};
  return make(Op::add, {make(Op::multiply, {block_in_grid(), literal(program_.threads())}),
                        thread_in_block()});
}

Generator::Bounded Generator::position(Level level) {
  const int threads = program_.threads();
  const int all = threads * program_.blocks();
  const int axis = chance(60) ? 0 : between(1, 2);
  const auto along = [&](Op op, int count) {
    return Bounded{{op, DType::i32, {}, static_cast<Bits>(axis)}, 0, count - 1};
  };
  if (!counters_.empty() && chance(35)) {
    const std::size_t which = random_() % counters_.size();
    if (counter_levels_[which] <= level) return counters_[which];
  }
  if (level == Level::subgroup && chance(60)) return along(Op::subgroup_index, threads);
  switch (level == Level::thread ? between(0, 11) : between(0, 3)) {
    case 0: return along(Op::block_index, program_.grid.at(axis));
    case 1: return along(Op::grid_size, program_.grid.at(axis) + 1);
    case 2: return {{Op::parameter, DType::i32, {}, 0}, 0, all};
    case 3: return {{Op::parameter, DType::i32, {}, 1}, 0, threads};
    case 4: return along(Op::lane_index, 32);
    case 5: return along(Op::global_index, program_.grid.at(axis) * program_.block.at(axis));
    case 6:
    case 7: return along(Op::thread_index, program_.block.at(axis));
    case 8:
    case 9: return {thread_in_block(), 0, threads - 1};
    default: return {thread_in_grid(), 0, all - 1};
  }
}

Generator::Bounded Generator::bounded(Level level, int depth) {
  if (depth <= 0 || chance(25)) return position(level);
  const auto [x, low, high] = bounded(level, depth - 1);
  const int n = one_of({1, 2, 3, 4, 5, 8, 16, 32});
  switch (between(0, 9)) {
    case 0: return {make(Op::subtract, {x, literal(n)}), low - n, high - n};
    case 1: return {make(Op::subtract, {literal(high), x}), 0, high - low};
    case 2: return {make(Op::negate, {x}), -high, -low};
    case 3: {
      const int factor = between(2, 4);
      return {make(Op::multiply, {x, literal(factor)}), low * factor, high * factor};
    }
    case 4: return {make(Op::divide, {x, literal(n)}), low / n, high / n};
    case 5: return {make(Op::remainder, {x, literal(n)}), low < 0 ? 1 - n : 0, n - 1};
    case 6: return {make(Op::bit_and, {x, literal(n - 1)}), 0, n - 1};
    case 7: return {make(Op::shift_right, {x, literal(n % 6)}), low >> n % 6, high >> n % 6};
    default: {
      const Bounded y = position(one_of({Level::block, level}));
      return {make(Op::add, {x, y.expr}), low + y.low, high + y.high};
    }
  }
}

Expr Generator::index(int size, Level level, int depth) {
  if (depth > 0 && chance(20)) {
    return make(Op::remainder, {convert(DType::u32, value(DType::i32, level, depth - 1)),
                                literal(DType::u32, size)});
  }
  if (chance(10)) return literal(between(0, size - 1));
  auto [x, low, high] = bounded(level, between(0, 2));
  if (high - low >= size || chance(20)) {
    x = make(Op::clamp, {x, literal(0), literal(chance(50) ? size - 1 : between(0, size - 1))});
  } else if (low < 0 || high >= size) {
    x = make(Op::subtract, {x, literal(low)});
  }
  return convert(one_of({DType::i32, DType::i32, DType::i64, DType::u32}), x);
}

Expr Generator::own_index(int array, int depth) {
  const Use& use = uses_[array];
  if (use.run == 1) return use.slot;
  const Expr within = chance(50) ? literal(between(0, use.run - 1))
                                 : convert(DType::i32, index(use.run, Level::thread, depth));
  return make(Op::add, {make(Op::multiply, {use.slot, literal(use.run)}), within});
}

Expr Generator::load(int array, Level level, int depth) {
  const Array& from = program_.arrays[array];
  const Expr at =
      from.space == Space::output ? own_index(array, depth) : index(from.size, level, depth);
  return {Op::load, from.type, {at}, static_cast<Bits>(array)};
}

Expr Generator::leaf(DType type, Level level, int depth) {
  std::vector<Expr> names;
  for (const Variable& each : variables_) {
    if (each.name.type == type && each.level <= level) names.push_back(each.name);
  }
  if (!names.empty() && chance(50)) return one_of(names);
  std::vector<int> arrays;
  for (int i = 0; i < std::ssize(uses_); ++i) {
    const Array& array = program_.arrays[i];
    const bool is_own = array.space == Space::local || array.space == Space::output;
    if (array.type == type && uses_[i].is_readable && (level == Level::thread || !is_own))
      arrays.push_back(i);
  }
  if (!arrays.empty() && chance(65)) return load(one_of(arrays), level, depth);
  if (chance(50)) return convert(type, bounded(level, 1).expr);
  return {Op::constant, type, {}, any_bits(type)};
}

Expr Generator::conversion(DType type, Level level, int depth) {
  Expr x = value(chance(70) ? one_of(types_) : any_type(), level, depth);
  if (type != DType::boolean && x.type != DType::boolean) {
    if (size_of(type) == size_of(x.type) && chance(50))
      return convert(type, without_nan(x), Op::bitcast);
    if (is_integer(type) && chance(40)) return convert(type, x, Op::saturating_cast);
  }
  if (is_floating(x.type) && is_integer(type)) {
    const Expr size = make(Op::abs, {x});
    const bool is_signed = is_signed_integer(type);
    const Expr limit = literal(x.type, std::ldexp(1.0, width_of(type) - (is_signed ? 1 : 0)));
    x = make(Op::select, {make(Op::less, {size, limit}), is_signed ? x : size, literal(x.type, 1)});
  }
  return convert(type, x);
}

Expr Generator::condition(Level level, int depth) {
  const Op comparison = one_of({Op::less, Op::less, Op::less_equal, Op::greater, Op::greater_equal,
                                Op::equal, Op::not_equal});
  const auto inner = [&] { return value(DType::boolean, level, depth - 1); };
  const int kind = depth <= 0 ? 0 : between(0, 9);
  if (kind <= 3) {
    const Bounded x = bounded(level, between(0, 2));
    const Expr y = chance(50) ? literal(between(x.low, x.high))
                              : bounded(chance(80) ? Level::block : level, 1).expr;
    const DType type = one_of({DType::i32, DType::i32, DType::i32, DType::i64, DType::u32});
    std::vector sides{convert(type, x.expr), convert(type, y)};
    if (chance(30)) std::swap(sides[0], sides[1]);
    return make(comparison, sides);
  }
  if (kind == 4) return make(Op::invert, {inner()});
  if (kind <= 6) {
    return make(
        one_of({Op::and_then, Op::or_else, Op::bit_and, Op::bit_or, Op::bit_xor, Op::equal}),
        {inner(), inner()});
  }
  if (kind == 7) {
    // The load is out of range for the threads that skip it.
    const int array = one_of(arrays_in(Space::input));
    const Array& from = program_.arrays[array];
    const Bounded x = bounded(level, 1);
    const Expr at = make(Op::subtract, {x.expr, literal((x.low + x.high) / 2)});
    const Expr element{Op::load, from.type, {at}, static_cast<Bits>(array)};
    return make(Op::and_then,
                {make(Op::less, {convert(DType::u32, at), literal(DType::u32, from.size)}),
                 make(from.type == DType::boolean ? Op::equal : Op::less,
                      {element, leaf(from.type, level, 0)})});
  }
  const DType type = one_of(types_);
  const Expr x = value(type, level, depth - 1);
  if (is_floating(type) && chance(25))
    return make(one_of({Op::isnan, Op::isinf, Op::isfinite}), {x});
  return make(type == DType::boolean ? Op::not_equal : comparison,
              {x, value(type, level, depth - 1)});
}

Expr Generator::integer(DType type, Level level, int depth) {
  const auto any = [&] { return value(type, level, depth); };
  const auto leaving = [&](int spare_bits) {
    return is_wide_signed(type) ? make(Op::shift_right, {any(), literal(type, spare_bits)}) : any();
  };
  const int half = width_of(type) / 2;
  const Op op =
      one_of({Op::negate,      Op::abs,         Op::sign,         Op::add,         Op::add,
              Op::subtract,    Op::multiply,    Op::divide,       Op::remainder,   Op::min,
              Op::max,         Op::clamp,       Op::fma,          Op::invert,      Op::bit_and,
              Op::bit_or,      Op::bit_xor,     Op::shift_left,   Op::shift_right, Op::popcount,
              Op::countl_zero, Op::countr_zero, Op::reverse_bits, Op::mul_hi,      Op::add_sat,
              Op::sub_sat});
  switch (op) {
    case Op::negate:
    case Op::abs: return make(op, {leaving(1)});
    case Op::sign:
    case Op::invert:
    case Op::popcount:
    case Op::countl_zero:
    case Op::countr_zero:
    case Op::reverse_bits: return convert(type, make(op, {any()}));
    case Op::add:
    case Op::subtract: return make(op, {leaving(1), leaving(1)});
    case Op::multiply: return make(op, {leaving(half), leaving(half)});
    case Op::fma: return make(op, {leaving(half), leaving(half), leaving(2)});
    case Op::clamp: return make(op, {any(), any(), any()});
    case Op::divide:
    case Op::remainder: {
      if (chance(40)) return make(op, {any(), literal(type, one_of({1, 2, 3, 7, 16, 100}))});
      const Expr y = any();
      const Expr minus_one{Op::constant, type, {}, wrap(type, ~Bits{0})};
      const Expr is_bad = make(
          Op::bit_or, {make(Op::equal, {y, literal(type, 0)}), make(Op::equal, {y, minus_one})});
      return make(op, {any(), make(Op::select, {is_bad, literal(type, 5), y})});
    }
    default: return make(op, {any(), any()});
  }
}

Expr Generator::real(DType type, Level level, int depth) {
  const auto any = [&] { return value(type, level, depth); };
  const Op op =
      one_of({Op::negate,   Op::abs,      Op::sign,   Op::sqrt,      Op::floor, Op::ceil,
              Op::trunc,    Op::round,    Op::rint,   Op::add,       Op::add,   Op::subtract,
              Op::multiply, Op::multiply, Op::divide, Op::remainder, Op::min,   Op::max,
              Op::clamp,    Op::fma,      Op::fma,    Op::copysign});
  switch (op) {
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::divide:
    case Op::remainder: return make(op, {any(), any()});
    // Adding zero makes either zero positive.
    case Op::min:
    case Op::max: return make(Op::add, {make(op, {any(), any()}), literal(type, 0)});
    case Op::clamp: return make(Op::add, {make(op, {any(), any(), any()}), literal(type, 0)});
    case Op::fma: return make(op, {any(), any(), any()});
    case Op::copysign: return make(op, {any(), without_nan(any())});
    default: return make(op, {any()});
  }
}

Expr Generator::value(DType type, Level level, int depth) {
  // Uniform parts of a varying expression are scalars on the CPU.
  if (chance(8)) level = Level::block;
  if (depth <= 0 || chance(15)) return leaf(type, level, depth);
  if (chance(18)) return conversion(type, level, depth - 1);
  if (chance(8)) {
    return make(Op::select, {condition(level, depth - 1), value(type, level, depth - 1),
                             value(type, level, depth - 1)});
  }
  if (type == DType::boolean) return condition(level, depth);
  return is_floating(type) ? real(type, level, depth - 1) : integer(type, level, depth - 1);
}

}  // namespace kiln::test::random_kernels
