// Branches, loops and jumps. A jump clears flags, and whatever it would skip runs under them, so
// the IR stays structured.
#include "kiln/lang/control.hpp"

#include <algorithm>
#include <exception>

#include "lang/user/tracer.hpp"

namespace kiln::lang {
namespace {

using ir::Op;
using Kind = Scope::Kind;

Value flag() { return Value::of(Variable(true).id()); }

void open(Tracer& tracer, Scope scope) {
  tracer.scopes.push_back(std::move(scope));
  tracer.builder.open_region();
}

void open_guard(Tracer& tracer, const Value& condition) { open(tracer, {Kind::guard, condition}); }

/// The innermost loop's scope, or else the kernel's.
std::size_t innermost_turn(const Tracer& tracer) {
  std::size_t position = tracer.scopes.size() - 1;
  while (tracer.scopes[position].kind == Kind::side || tracer.scopes[position].kind == Kind::guard)
    --position;
  return position;
}

/// Takes the top scope off, and passes on the jumps that leave it.
Scope pop(Tracer& tracer) {
  Scope scope = std::move(tracer.scopes.back());
  tracer.scopes.pop_back();
  if (scope.jumps_to < tracer.scopes.size())
    tracer.scopes.back().jumps_to = std::min(tracer.scopes.back().jumps_to, scope.jumps_to);
  return scope;
}

void close_guards(Tracer& tracer) {
  while (tracer.scopes.back().kind == Kind::guard) {
    ir::Instruction branch{Op::branch, DType::boolean, {pop(tracer).condition.id()}};
    branch.body = tracer.builder.close_region();
    if (!branch.body.empty()) tracer.builder.add(std::move(branch));
  }
}

/// After `closed`, which a jump may have left.
void skip_rest_if_left(Tracer& tracer, const Scope& closed) {
  if (closed.jumps_to >= tracer.scopes.size()) return;
  const std::size_t turn = innermost_turn(tracer);
  open_guard(tracer, read(tracer.scopes[turn].is_active));
  // Outside any branch, nothing reads this flag again. Later jumps clear a new one, so that if they
  // diverge, the barriers before them do not seem to.
  const ir::Id loop = tracer.scopes[turn].loop;
  const bool has_test = loop >= 0 && tracer.builder.kernel()[loop].op == Op::repeat;
  if (std::ranges::count(std::span(tracer.scopes).subspan(turn), Kind::side, &Scope::kind) ==
      (has_test ? 1 : 0))
    tracer.scopes[turn].is_active = flag();
}

/// Whether every thread that enters the region jumps out of it.
bool always_jumps(const ir::Kernel& kernel, const ir::Region& region, const Value& is_active) {
  const auto writes_flag = [&](ir::Id id) {
    return kernel[id].op == Op::write && kernel[id].operands[0] == is_active.id();
  };
  return std::ranges::any_of(region, writes_flag);
}

void note_if_abandoned(bool is_open, Location where) noexcept {
  // An exception that is passing through says more.
  if (!is_open || std::uncaught_exceptions() > 0) return;
  try {
    Tracer::current().abandoned = where;
  } catch (...) {  // NOLINT(bugprone-empty-catch): an inner scope has been noted
  }
}

void open_loop(Tracer& tracer, ir::Instruction loop, const Value& is_running) {
  Scope scope{Kind::loop};
  scope.is_running = is_running;
  scope.loop = tracer.builder.add(std::move(loop));
  open(tracer, scope);
  tracer.builder.confine(scope.loop);
  tracer.scopes.back().is_active = flag();
}

}  // namespace

void open_kernel_scope(Tracer& tracer) {
  tracer.scopes.push_back({Kind::kernel});
  tracer.scopes.back().is_active = flag();
}

void close_kernel_scope(Tracer& tracer) {
  close_guards(tracer);
  pop(tracer);
}

Value new_variable(const Value& initial, Location where) {
  Tracer::current(where);
  return Value::of(Variable(initial).id());
}

Value read(const Value& variable) {
  return Value::of(Builder::current().add({Op::read, variable.type(), {variable.id()}}));
}

void write(const Value& variable, const Value& value) {
  Builder::current().add({Op::write, variable.type(), {variable.id(), value.id(variable.type())}});
}

Branch::Branch(const Value& condition, Location where) : where_(where) {
  Tracer& tracer = Tracer::current(where);
  tracer.builder.require_visible(condition.id());
  open(tracer, {Kind::side, condition});
}

Branch::~Branch() { note_if_abandoned(is_open(), where_); }

void Branch::next() {
  Tracer& tracer = Tracer::current(where_);
  close_guards(tracer);
  ir::Region region = tracer.builder.close_region();
  if (++side_ == 1) {
    tracer.scopes.back().first_side = std::move(region);
    return tracer.builder.open_region();
  }
  Scope scope = pop(tracer);
  // The usual `if (outside) return`: what follows then tests the condition itself, which the CPU
  // can decide for all lanes at once.
  const bool guards_rest = region.empty() && scope.jumps_to < tracer.scopes.size() &&
                           always_jumps(tracer.builder.kernel(), scope.first_side,
                                        tracer.scopes[innermost_turn(tracer)].is_active);
  ir::Instruction branch{Op::branch, DType::boolean, {scope.condition.id()}};
  branch.body = std::move(scope.first_side);
  branch.otherwise = std::move(region);
  tracer.builder.add(std::move(branch));
  guards_rest ? open_guard(tracer, ~scope.condition) : skip_rest_if_left(tracer, scope);
}

Loop::Loop(Location where) : where_(where) {
  Tracer& tracer = Tracer::current(where);
  const Value is_running = flag();
  open_loop(tracer, {Op::repeat, DType::boolean, {is_running.id()}}, is_running);
}

Loop::Loop(const Value& begin, const Value& end, const Value& step, Location where)
    : where_(where) {
  Tracer& tracer = Tracer::current(where);
  const DType type = begin.type();
  const std::optional<std::int64_t> literal = tracer.builder.kernel().integer_constant(step.id());
  if (literal == 0) tracer.refuse("range: the step is zero");
  const bool descends = literal.value_or(1) < 0;
  if (descends && !is_signed_integer(type))
    tracer.refuse("range: the step is negative, and the index unsigned");
  Value last = end;
  if (!literal && tracer.checks_bounds) {
    tracer.report_if((step <= 0) & (begin < end), runtime::Site::Kind::assertion,
                     "range: the step is not positive", "", 0, 0);
    last = select(step > 0, end, begin);
  }
  const auto directed = [&](const Value& bound) {
    const std::optional<std::int64_t> known = tracer.builder.kernel().integer_constant(bound.id());
    return (!descends ? bound : (known ? constant(type, -*known) : -bound)).id();
  };
  ir::Instruction loop{Op::loop, type, {directed(begin), directed(last), directed(step)}};
  open_loop(tracer, std::move(loop), flag());
  const Value index = Value::of(tracer.scopes.back().loop);
  index_ = descends ? -index : index;
}

Loop::~Loop() { note_if_abandoned(is_open_, where_); }

bool Loop::test(const Value& condition) {
  Tracer& tracer = Tracer::current(where_);
  write(tracer.scopes[innermost_turn(tracer)].is_running, condition);
  open(tracer, {Kind::side, condition});
  return true;
}

void Loop::end_body() {
  Tracer& tracer = Tracer::current(where_);
  close_guards(tracer);
  tracer.scopes.back().kind = Kind::guard;
  const Scope& loop = tracer.scopes[innermost_turn(tracer)];
  if (loop.was_left) open_guard(tracer, read(loop.is_running));
}

void Loop::close() {
  Tracer& tracer = Tracer::current(where_);
  close_guards(tracer);
  ir::Region body = tracer.builder.close_region();
  const Scope scope = pop(tracer);
  ir::Instruction& loop = tracer.builder.kernel().instructions[scope.loop];
  loop.body = std::move(body);
  if (loop.op == Op::loop && scope.was_left) loop.operands.push_back(scope.is_running.id());
  is_open_ = false;
  skip_rest_if_left(tracer, scope);
}

void jump(Jump kind, Location where) {
  Tracer& tracer = Tracer::current(where);
  const std::size_t target = kind == Jump::leave_kernel ? 0 : innermost_turn(tracer);
  if (kind != Jump::leave_kernel && target == 0)
    tracer.refuse(
        "KILN_BREAK and KILN_CONTINUE need a loop on the device: a range, KILN_WHILE or KILN_FOR");
  for (Scope& scope : std::span(tracer.scopes).subspan(target)) {
    if (scope.kind != Kind::kernel && scope.kind != Kind::loop) continue;
    write(scope.is_active, false);
    if (scope.kind == Kind::kernel || kind == Jump::next_turn) continue;
    write(scope.is_running, false);
    scope.was_left = true;
  }
  tracer.scopes.back().jumps_to = std::min(tracer.scopes.back().jumps_to, target);
  open_guard(tracer, constant(DType::boolean, false));
}

Switch::Switch(const Value& value, Location where) {
  Tracer& tracer = Tracer::current(where);
  if (!is_integer(value.type()))
    tracer.refuse("KILN_SWITCH takes an integer, not {}", value.type());
  tracer.switches.push_back({value});
}

Switch::~Switch() {
  try {
    Tracer::current().switches.pop_back();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the trace has failed already
  }
}

Value Switch::matches(std::initializer_list<std::int64_t> labels, Location where) {
  Tracer& tracer = Tracer::current(where);
  if (tracer.switches.empty()) tracer.refuse("a case is outside any KILN_SWITCH");
  OpenSwitch& open = tracer.switches.back();
  if (std::exchange(open.has_default, labels.size() == 0))
    tracer.refuse("KILN_DEFAULT must come last");
  Value is_any = constant(DType::boolean, false);
  for (const std::int64_t label : labels) {
    if (!open.labels.insert(label).second) tracer.refuse("the case {} appears twice", label);
    is_any = is_any | (open.value == label);
  }
  if (labels.size() > 0) return is_any;
  for (const std::int64_t label : open.labels) is_any = is_any | (open.value == label);
  return ~is_any;
}

void require_no_short_circuit(const Value& left, const Value& right) {
  const Tracer& tracer = Tracer::current();
  const ir::Kernel& kernel = Builder::current().kernel();
  const ir::Id boundary = left.id();
  std::set<ir::Id> pending{right.id()};
  while (!pending.empty() && *pending.rbegin() > boundary) {
    const ir::Instruction& each = kernel[pending.extract(*pending.rbegin()).value()];
    if (each.op == Op::load || each.op == Op::atomic) {
      tracer.refuse(
          "the right side of && or || reads memory, and would do so whatever the left side is; use "
          "KILN_AND or KILN_OR, or else & or |");
    }
    if (each.op != Op::read) pending.insert(each.operands.begin(), each.operands.end());
  }
}

}  // namespace kiln::lang
