#include "tensor/tape.hpp"

#include <atomic>
#include <mutex>
#include <set>

#include "kiln/tensor/autodiff.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/reductions.hpp"
#include "kiln/tensor/views.hpp"
#include "tensor/primitives.hpp"

namespace kiln {
namespace {

thread_local Tape* thread_tape = nullptr;

/// The tapes of all threads, to tell a tensor that one of them follows from one of a finished tape.
struct OpenTapes {
  std::mutex mutex;
  std::set<std::uint32_t> serials;
  std::uint32_t last_serial = 0;
};

OpenTapes& open_tapes() {
  static auto* const instance = new OpenTapes;
  return *instance;
}

/// Undoes broadcasting.
Tensor sum_to(const Tensor& gradient, const Shape& shape) {
  if (gradient.shape() == shape) return gradient;
  std::vector<int> axes;
  for (int axis = -gradient.ndim(); axis < 0; ++axis) {
    if (axis < -shape.rank() || shape[axis] != gradient.shape()[axis]) axes.push_back(axis);
  }
  return reshape(sum(gradient, axes), shape);
}

}  // namespace

// A tape id is the tape's serial number above one more than the step's position.
std::size_t Tape::position_of(const Tensor& x) {
  return static_cast<std::uint32_t>(x.tape_id_) - 1;
}

bool Tape::is_current(const Tensor& x) {
  const auto serial = static_cast<std::uint32_t>(x.tape_id_ >> 32);
  if (thread_tape != nullptr && thread_tape->serial_ == serial) return !thread_tape->is_paused_;
  const std::lock_guard lock(open_tapes().mutex);
  if (open_tapes().serials.contains(serial)) {
    fail(
        "value_and_grad: another thread is differentiating this tensor; do the work on that "
        "thread, or hand over stop_gradient(x)");
  }
  return false;
}

Step& Tape::add(Tensor& result, Step::Rule rule) {
  Tape& tape = *thread_tape;
  Step& step = tape.steps_.emplace_back();
  result.tape_id_ = std::uint64_t{tape.serial_} << 32 | tape.steps_.size();
  step.result = result;
  step.rule = std::move(rule);
  return step;
}

std::size_t Tape::begin(std::span<Tensor* const> inputs) {
  if (thread_tape == nullptr) {
    thread_tape = new Tape;
    const std::lock_guard lock(open_tapes().mutex);
    thread_tape->serial_ = ++open_tapes().last_serial;
    open_tapes().serials.insert(thread_tape->serial_);
  }
  ++thread_tape->depth_;
  const std::size_t first = thread_tape->steps_.size();
  for (Tensor* input : inputs) {
    Tensor outer = *input;
    add(*input, pass_gradient).inputs[0] = std::move(outer);
  }
  return first;
}

std::vector<Tensor> Tape::gradients(const Tensor& value, std::size_t first, std::size_t count) {
  Tape& tape = *thread_tape;
  std::vector<Tensor> gradients(tape.steps_.size() - first);
  const auto gradient_of = [&](const Tensor& x) {
    const bool is_inside = x.tape_id_ >> 32 == tape.serial_ && position_of(x) >= first;
    return is_inside ? &gradients[position_of(x) - first] : nullptr;
  };
  if (Tensor* seed = gradient_of(value)) *seed = ones_like(value);
  // Only an outer differentiation needs the backward pass taped.
  tape.is_paused_ = tape.depth_ == 1;
  for (std::size_t position = gradients.size(); position-- > count;) {
    if (!gradients[position].has_value()) continue;
    const Tensor gradient = std::move(gradients[position]);
    const Step& step = tape.steps_[first + position];
    for (int which = 0; which < step.input_count(); ++which) {
      Tensor* total = gradient_of(step.input(which));
      if (total == nullptr) continue;
      Tensor part = sum_to(step.rule(step, gradient, which), step.input(which).shape());
      *total = total->has_value() ? *total + part : std::move(part);
    }
  }
  gradients.resize(count);
  return gradients;
}

void Tape::end() {
  if (--thread_tape->depth_ > 0) return;
  const std::unique_ptr<Tape> finished(std::exchange(thread_tape, nullptr));
  const std::lock_guard lock(open_tapes().mutex);
  open_tapes().serials.erase(finished->serial_);
}

}  // namespace kiln
