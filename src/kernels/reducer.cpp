#include "kernels/reducer.hpp"

#include <algorithm>
#include <limits>

#include "core/bits.hpp"
#include "lang/math.hpp"
#include "lang/subgroup.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;
using State = Reducer::State;

constexpr double infinity = std::numeric_limits<double>::infinity();

Value extreme(DType type, bool highest) {
  if (is_floating(type)) return lang::constant(type, highest ? infinity : -infinity);
  const std::uint64_t ones = truncate_bits(~std::uint64_t{0}, type);
  const std::uint64_t top = is_signed_integer(type) ? ones >> 1 : ones;
  return lang::constant_bits(type, highest ? top : ones & ~top);
}

}  // namespace

State Reducer::identity() const {
  const Value no_position = extreme(DType::i64, true);
  switch (reduction_) {
    case Reduction::sum: return {lang::constant(type_, 0)};
    case Reduction::prod: return {lang::constant(type_, 1)};
    case Reduction::max: return {extreme(type_, false)};
    case Reduction::min: return {extreme(type_, true)};
    case Reduction::argmax: return {extreme(type_, false), no_position};
    case Reduction::argmin: return {extreme(type_, true), no_position};
    default: return {extreme(type_, false), lang::constant(type_, 0)};
  }
}

State Reducer::element(State operands, const Value& mask) const {
  const State neutral = identity();
  operands.resize(neutral.size(), lang::constant(type_, 1));
  for (std::size_t i = 0; i < operands.size(); ++i)
    operands[i] = lang::select(mask, operands[i], neutral[i]);
  return operands;
}

State Reducer::combine(const State& a, const State& b) const {
  switch (reduction_) {
    case Reduction::sum: return {wrapping(ir::Op::add, a[0], b[0])};
    case Reduction::prod: return {wrapping(ir::Op::mul, a[0], b[0])};
    case Reduction::max: return {lang::max(a[0], b[0])};
    case Reduction::min: return {lang::min(a[0], b[0])};
    default: break;
  }
  // NaN beats every number, and the earlier position breaks a tie.
  const auto beats = [&](const Value& x, const Value& y) {
    return (reduction_ == Reduction::argmax ? x > y : x < y) | (lang::isnan(x) & ~lang::isnan(y));
  };
  const Value a_wins = beats(a[0], b[0]) | (~beats(b[0], a[0]) & (a[1] < b[1]));
  return {lang::select(a_wins, a[0], b[0]), lang::select(a_wins, a[1], b[1])};
}

State Reducer::fold_exponentials(std::span<const State> states) const {
  const State top = Reducer(Reduction::max, type_).fold(states);
  const Value shift = lang::select(top[0] == -infinity, 0, top[0]);
  std::vector<State> terms;
  for (const State& state : states) terms.push_back({state[1] * lang::exp(state[0] - shift)});
  return {top[0], Reducer(Reduction::sum, type_).fold(terms)[0]};
}

State Reducer::fold(std::span<const State> states) const {
  if (states.size() == 1) return states[0];
  if (is_sum_exp()) return fold_exponentials(states);
  const std::size_t half = states.size() / 2;
  const State left = fold(states.first(half));
  return combine(left, fold(states.subspan(half)));
}

Value Reducer::result(const State& state) const {
  if (reduction_ != Reduction::sum_exp) return state.back();
  return lang::select(lang::isfinite(state[0]), state[1], std::numeric_limits<double>::quiet_NaN());
}

std::vector<State> Reducer::fold_threads(std::vector<State> states, int step, int count) const {
  for (; count > 1 && step < lang::target().subgroup_size; step *= 2, count /= 2) {
    for (State& state : states) {
      State other = state;
      for (Value& part : other) part = lang::shuffle_xor(part, step);
      state = fold(std::vector{state, other});
    }
  }
  constexpr int most_reads = 16;
  for (; count > 1; step *= most_reads, count /= most_reads) {
    states = fold_through_memory(std::move(states), step, std::min(count, most_reads));
  }
  return states;
}

std::vector<State> Reducer::fold_through_memory(std::vector<State> states, int step,
                                                int count) const {
  lang::shared_scope([&] {
    const Value thread = lang::thread_index();
    const int threads = lang::Builder::current().kernel().block_threads;
    std::vector<lang::Array> slots;
    for (const State& state : states) {
      for (const Value& part : state)
        slots.emplace_back(lang::Array::shared(part.type(), threads)).store(thread, part);
    }
    lang::barrier();
    const Value first = thread & ~((count - 1) * step);
    auto slot = slots.begin();
    for (State& state : states) {
      std::vector<State> partners(count);
      for (std::size_t part = 0; part < state.size(); ++part, ++slot) {
        for (int i = 0; i < count; ++i) partners[i].push_back(slot->load(first + i * step));
      }
      state = fold(partners);
    }
    lang::barrier();
  });
  return states;
}

Accumulator::Accumulator(const Reducer& reducer) : reducer_(reducer) {
  for (const Value& part : reducer.identity()) state_.emplace_back(part);
  if (reducer.is_float_sum()) compensation_.emplace(reducer.identity()[0]);
}

State Accumulator::get() const {
  State state;
  for (const lang::Variable& part : state_) state.push_back(part.get());
  if (compensation_)
    state[0] = state[0] + lang::select(lang::isfinite(state[0]), compensation_->get(), 0);
  return state;
}

void Accumulator::add(std::vector<State> states) const {
  if (!compensation_) {
    states.insert(states.begin(), get());
    const State next = reducer_.fold(states);
    for (std::size_t i = 0; i < next.size(); ++i) state_[i].set(next[i]);
    return;
  }
  // Knuth's two-sum. Unlike Kahan's method, it adds nothing to the chain between iterations.
  const Value addend = reducer_.fold(states)[0];
  const Value before = state_[0].get();
  const Value after = before + addend;
  const Value absorbed = after - before;
  compensation_->set(compensation_->get() + ((before - (after - absorbed)) + (addend - absorbed)));
  state_[0].set(after);
}

}  // namespace kiln::kernels
