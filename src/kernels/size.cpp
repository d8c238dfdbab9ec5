#include "kernels/size.hpp"

#include <algorithm>

namespace kiln::kernels {
namespace {

using Op = SizeProgram::Op;

thread_local SizeProgram* current_program = nullptr;

std::int64_t compute(Op op, std::int64_t a, std::int64_t b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return b == 0 ? 0 : a / b;
    case Op::rem: return b == 0 ? 0 : a % b;
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::equal: return a == b ? 1 : 0;
    default: return a < b ? 1 : 0;
  }
}

}  // namespace

Size operator+(const Size& a, const Size& b) {
  if (a.is_literal(0) || b.is_literal(0)) return a.is_literal(0) ? b : a;
  return SizeProgram::apply(Op::add, a, b);
}

Size operator*(const Size& a, const Size& b) {
  if (a.is_literal(0) || b.is_literal(1)) return a;
  if (b.is_literal(0) || a.is_literal(1)) return b;
  return SizeProgram::apply(Op::mul, a, b);
}

Size operator-(const Size& a, const Size& b) {
  return b.is_literal(0) ? a : SizeProgram::apply(Op::sub, a, b);
}
Size operator/(const Size& a, const Size& b) {
  return a.is_literal(0) || b.is_literal(1) ? a : SizeProgram::apply(Op::div, a, b);
}
Size operator%(const Size& a, const Size& b) {
  return a.is_literal(0) || b.is_literal(1) ? 0 : SizeProgram::apply(Op::rem, a, b);
}
Size min(const Size& a, const Size& b) { return SizeProgram::apply(Op::min, a, b); }
Size max(const Size& a, const Size& b) { return SizeProgram::apply(Op::max, a, b); }

bool operator==(const Size& a, const Size& b) {
  return (a.step_ >= 0 && a.step_ == b.step_) || SizeProgram::holds(Op::equal, a, b);
}
bool operator<(const Size& a, const Size& b) { return SizeProgram::holds(Op::less, a, b); }

std::int64_t Size::pin() const {
  SizeProgram::holds(Op::equal, *this, value_);
  return value_;
}

Size product(std::span<const Size> sizes) {
  Size result = 1;
  for (const Size& size : sizes) result = result * size;
  return result;
}

SizeProgram::Recording::Recording(SizeProgram& program) { current_program = &program; }

SizeProgram::Recording::~Recording() {
  current_program->known_.clear();
  current_program = nullptr;
}

int SizeProgram::add(Step step) {
  const auto [entry, is_new] =
      known_.try_emplace({step.op, step.a, step.b, step.constant}, static_cast<int>(steps_.size()));
  if (is_new) steps_.push_back(step);
  return entry->second;
}

Size SizeProgram::input(int position, std::int64_t value) {
  Size size = value;
  size.step_ = current_program->add({Op::input, position, 0, 0});
  return size;
}

int SizeProgram::slot_of(const Size& size) {
  return size.step_ >= 0 ? size.step_ : current_program->add({Op::literal, 0, 0, size.value_});
}

Size SizeProgram::apply(Op op, const Size& a, const Size& b) {
  Size result = compute(op, a.value_, b.value_);
  if (a.step_ >= 0 || b.step_ >= 0) {
    result.step_ =
        current_program->add({op, slot_of(a), slot_of(b), op >= Op::equal ? result.value_ : 0});
  }
  return result;
}

bool SizeProgram::run(std::span<const std::int64_t> inputs,
                      std::vector<std::int64_t>& slots) const {
  slots.resize(steps_.size());
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    if (step.op <= Op::literal) {
      slots[i] = step.op == Op::input ? inputs[step.a] : step.constant;
    } else {
      slots[i] = compute(step.op, slots[step.a], slots[step.b]);
      if (step.op >= Op::equal && slots[i] != step.constant) return false;
    }
  }
  return true;
}

}  // namespace kiln::kernels
