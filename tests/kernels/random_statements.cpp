#include <algorithm>

#include "kernels/random_generator.hpp"

namespace kiln::test::random_kernels {
namespace {

int id_of(const Expr& variable) { return static_cast<int>(variable.immediate); }

}  // namespace

Op Generator::any_atomic() {
  return one_of({Op::add, Op::subtract, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor});
}

Level Generator::level_from(Level least) {
  return std::max(
      least, one_of({Level::block, Level::block, Level::subgroup, Level::thread, Level::thread}));
}

Statement Generator::declare(Expr initial, Level level) {
  const int number = program_.variables++;
  variables_.push_back({{Op::variable, initial.type, {}, static_cast<Bits>(number)}, level});
  return {Kind::declare, number, {std::move(initial)}};
}

void Generator::assign(Body& body, Level control) {
  const Variable target = one_of(variables_);
  if (target.is_counter || target.level < control || id_of(target.name) == 0 || chance(20)) {
    const Level level = level_from(Level::block);
    return body.push_back(declare(value(one_of(types_), level, 2), std::max(level, control)));
  }
  // A uniform value that only some threads assign makes the variable vary.
  const Level level = chance(25) ? Level::block : target.level;
  body.push_back({Kind::assign, id_of(target.name), {value(target.name.type, level, 3)}});
}

void Generator::across(Body& body, Level control) {
  Op op =
      static_cast<Op>(between(static_cast<int>(Op::shuffle), static_cast<int>(Op::exclusive_prod)));
  DType type = op >= Op::ballot && op <= Op::all ? DType::boolean : one_of(types_);
  if (op >= Op::sum && type == DType::boolean) type = DType::u32;
  std::vector operands{value(type, Level::thread, 2)};
  Expr& x = operands[0];
  const bool multiplies = op == Op::prod || op >= Op::inclusive_prod;
  if (op == Op::lane_min || op == Op::lane_max) {
    if (is_floating(type)) x = make(Op::add, {x, literal(type, 0)});
  } else if (op >= Op::sum && (is_floating(type) || is_wide_signed(type))) {
    // Exact, in any order.
    x = multiplies
            ? make(Op::select, {condition(Level::thread, 1), literal(type, -1), literal(type, 1)})
            : convert(type, make(Op::remainder,
                                 {value(DType::i8, Level::thread, 1), literal(DType::i8, 8)}));
  }
  if (op <= Op::broadcast) {
    operands.push_back(op == Op::broadcast || chance(50) ? literal(one_of({0, 1, 2, 5, 8, 31, 40}))
                                                         : bounded(Level::thread, 2).expr);
  }
  const Expr result = make(op, operands);
  const bool agrees = (op >= Op::ballot && op <= Op::lane_max) ||
                      (op == Op::broadcast && operands[1].immediate == 0);
  body.push_back(declare(literal(result.type, 0),
                         std::max(control, agrees ? Level::subgroup : Level::thread)));
  body.push_back({Kind::across, body.back().target, {result}});
}

Statement Generator::write() {
  const std::vector<int> locals = arrays_in(Space::local);
  const int array = one_of(!locals.empty() && chance(35) ? locals : arrays_in(Space::output));
  const Array& to = program_.arrays[array];
  const Use& use = uses_[array];
  const Expr stored = value(to.type, Level::thread, between(1, 3));
  if (use.combine != Op::constant) {
    return {Kind::atomic,
            array,
            {index(to.size, level_from(Level::block), 1), stored},
            {},
            use.combine};
  }
  if (to.space == Space::local)
    return {Kind::store, array, {index(to.size, level_from(Level::block), 1), stored}};
  if (!use.is_for_leader) return {Kind::store, array, {own_index(array, 1), stored}};
  const Statement store{Kind::store, array, {block_in_grid(), stored}};
  return {Kind::branch, 0, {make(Op::equal, {thread_in_block(), use.slot})}, {{store}, {}}};
}

Statement Generator::exchange(int array) {
  const Array& to = program_.arrays[array];
  const bool is_first = !uses_[array].is_readable;
  Statement statement{
      Kind::exchange,
      array,
      {permutation(thread_in_block(), to.size), value(to.type, Level::thread, 2),
       is_first || chance(50) ? literal(DType::boolean, 1) : condition(Level::thread, 1)}};
  if (!is_first && is_integer(to.type) && size_of(to.type) >= 4 && chance(50)) {
    statement.op = any_atomic();
    statement.values[0] = index(to.size, Level::thread, 1);
  }
  uses_[array].is_readable = true;
  return statement;
}

Statement Generator::branch(Context context) {
  const Level level = has_barriers_ && chance(50) ? Level::block : level_from(Level::block);
  if (level > context.control) {
    context.control = level;
    context.may_leave_loop = context.may_return = false;
  }
  if (chance(25)) {
    const Expr label = chance(50) ? bounded(level, 2).expr : value(DType::i32, level, 1);
    Statement choice{Kind::choice, 0, {make(Op::remainder, {label, literal(between(3, 7))})}};
    for (int i = between(2, 3); i > 0; --i) choice.bodies.push_back(nested(context));
    choice.op = chance(60) ? Op::constant : Op::equal;
    return choice;
  }
  return {Kind::branch,
          0,
          {condition(level, 2)},
          {nested(context), chance(50) ? nested(context) : Body()}};
}

Statement Generator::loop(Context context) {
  // The bounds may be uniform even if the body's jumps are not.
  const Level level = has_barriers_ && chance(50) ? Level::block : level_from(Level::block);
  const Level control = std::max(chance(30) ? level_from(level) : level, context.control);
  context.may_return = context.may_return && control == context.control;
  context.control = control;
  context.may_leave_loop = true;
  ++context.loops;
  const auto up_to = [&](int most) {
    if (chance(30)) return literal(between(0, most));
    const Level part = chance(70) ? level : Level::block;
    return make(Op::bit_and,
                {chance(70) ? bounded(part, 1).expr : value(DType::i32, part, 1), literal(most)});
  };
  const Kind kind = one_of({Kind::range, Kind::range, Kind::while_loop, Kind::for_loop});
  Statement statement{kind, program_.variables++};
  Expr counter{Op::variable, DType::i32, {}, static_cast<Bits>(statement.target)};
  std::vector<Expr>& values = statement.values;
  values = {up_to(3), make(Op::add, {up_to(3), literal(between(1, 3))}),
            chance(60) ? literal(between(1, 2)) : make(Op::add, {up_to(1), literal(1)})};
  int highest = 8;
  if (kind != Kind::range) {
    values[1] = make(Op::less, {counter, values[1]});
    if (chance(40))
      values[1] = make(one_of({Op::bit_and, Op::and_then}), {values[1], condition(level, 1)});
    values[2] = make(Op::add, {counter, values[2]});
  } else {
    const bool descends = chance(30);
    if (descends) {
      values = {values[1], values[0], literal(-between(1, 3))};
    } else if (level == Level::thread && chance(40)) {
      highest = program_.threads() * program_.blocks();
      values = {thread_in_block(), {Op::parameter, DType::i32}, literal(program_.threads())};
    }
    counter.type = one_of({DType::i32, DType::i32, DType::i64, descends ? DType::i32 : DType::u32});
    for (Expr& each : values) {
      each = each.op == Op::constant ? literal(counter.type, number_of(each.type, each.immediate))
                                     : convert(counter.type, each);
    }
  }
  variables_.push_back({counter, control, true});
  counters_.push_back({convert(DType::i32, counter), 0, highest});
  counter_levels_.push_back(control);
  statement.bodies = {nested(context)};
  variables_.pop_back();
  counters_.pop_back();
  counter_levels_.pop_back();
  return statement;
}

void Generator::add_statement(Body& body, const Context& context) {
  --statements_left_;
  const bool may_nest = context.depth < 3 && statements_left_ > 0;
  if (may_nest && chance(22)) return body.push_back(branch(context));
  if (may_nest && context.loops < 2 && chance(22)) return body.push_back(loop(context));
  if (has_barriers_ && context.control == Level::block && chance(context.depth > 0 ? 55 : 25)) {
    const std::vector<int> shared = arrays_in(Space::shared);
    return body.push_back(shared.empty() || chance(25) ? Statement{Kind::barrier}
                                                       : exchange(one_of(shared)));
  }
  if (context.control <= Level::subgroup && chance(25)) return across(body, context.control);
  const bool leaves_loop = context.may_leave_loop && chance(30);
  if (leaves_loop || (context.may_return && chance(6))) {
    Body taken = chance(40) ? Body{write()} : Body();
    taken.push_back(
        {leaves_loop ? one_of({Kind::leave_loop, Kind::next_turn}) : Kind::leave_kernel});
    Expr test = condition(context.control, 1);
    // A thread that returns shows little, so few do.
    if (!leaves_loop) test = make(Op::bit_and, {test, condition(context.control, 0)});
    Statement jump{Kind::branch, 0, {test}, {taken, chance(20) ? Body{write()} : Body()}};
    if (chance(20)) std::swap(jump.bodies[0], jump.bodies[1]);
    return body.push_back(jump);
  }
  chance(60) ? assign(body, context.control) : body.push_back(write());
}

void Generator::digest(Body& body, std::size_t first_variable) {
  const Expr total = variables_[0].name;
  for (std::size_t i = first_variable; i < variables_.size(); ++i) {
    Expr bits = without_nan(variables_[i].name);
    if (is_floating(bits.type))
      bits = convert(integer_type(size_of(bits.type), false), bits, Op::bitcast);
    if (size_of(bits.type) == 8)
      bits = make(Op::bit_xor, {bits, make(Op::shift_right, {bits, literal(bits.type, 32)})});
    const Expr scaled = make(Op::multiply, {total, literal(DType::u32, 31)});
    body.push_back({Kind::assign, 0, {make(Op::add, {scaled, convert(DType::u32, bits)})}});
  }
}

Body Generator::nested(Context context) {
  ++context.depth;
  const std::size_t outer = variables_.size();
  Body body;
  for (int i = between(1, 4); i > 0 && (body.empty() || statements_left_ > 0); --i)
    add_statement(body, context);
  digest(body, outer);
  variables_.resize(outer);
  return body;
}

}  // namespace kiln::test::random_kernels
