#include "graph/program.hpp"

#include <array>

namespace kiln::test {
namespace {

// Past these, a wrong element could hide in the tolerance.
constexpr double largest_error = 1e-2;
constexpr double largest_magnitude = 1e6;

bool is_useful(const Value& value) {
  return value.shape().count() <= Program::most_elements && value.error <= largest_error &&
         value.magnitude() <= largest_magnitude;
}

}  // namespace

testing::AssertionResult Program::run(const std::vector<Step>& steps) {
  try {
    for (const Step& step : steps) take(step);
    return check_results() << "\nin the program\n" << listing_;
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what() << "\nin or just after\n" << listing_;
  }
}

std::int64_t Program::random_size() {
  // Few enough that unrelated axes often agree, with some on each side of the vector widths.
  constexpr std::array sizes{1, 2, 3, 3, 4, 5, 5, 7, 8, 16, 17, 33, 64, 67, 261};
  return sizes[choices_.below(sizes.size())];
}

Value Program::input(const Shape& shape, DType type, std::int64_t low, std::int64_t high) {
  const Array values = data_.integers(shape, low, high);
  return define({upload(values, type), values, 0,
                 "input(" + shape.str() + ", " + std::string(name_of(type)) + ")"});
}

Value Program::partner(const std::function<bool(const Value&)>& fits, const Shape& fallback) {
  std::vector<const Value*> candidates;
  for (const Variable& variable : variables_) {
    if (fits(variable.value)) candidates.push_back(&variable.value);
  }
  if (candidates.empty() || choices_.one_in(4)) return input(fallback);
  return *candidates[choices_.below(candidates.size())];
}

void Program::take(const Step& step) {
  choices_ = Samples(step.seed);
  {
    const std::optional<Value> result = operations()[step.operation](*this, operand());
    if (!result || !is_useful(*result)) return;
    define(*result);
  }
  // Dropping a handle lets the planner skip that value, or overwrite it.
  if (variables_.size() > 1 && choices_.one_in(3)) {
    const auto dropped = variables_.begin() + choices_.below(std::ssize(variables_) - 1);
    listing_ += dropped->value.text + " = Tensor();\n";
    variables_.erase(dropped);
  }
  if (choices_.one_in(10)) {
    listing_ += "eval(" + variables_.back().value.text + ");\n";
    eval(variables_.back().value.tensor);
  }
}

Value Program::define(Value value) {
  std::string name = "v";
  name += std::to_string(names_used_++);
  listing_ += "Tensor " + name + " = " + value.text + ";  // " + value.shape().str() + "\n";
  value.text = name;
  const Fate fate = choices_.one_in(4)   ? Fate::evaluated_together
                    : choices_.one_in(6) ? Fate::read_afterwards
                                         : Fate::dropped;
  variables_.push_back({value, fate});
  return value;
}

/// Mostly the newest value, which makes chains; sometimes an older one, which makes diamonds.
Value Program::operand() {
  if (variables_.empty() || choices_.one_in(12)) {
    Shape shape;
    for (int axes = 2 + choices_.below(3); axes > 0; --axes) {
      const std::int64_t size = random_size();
      if (shape.count() * size <= most_elements / 4) shape.push_back(size);
    }
    return input(shape);
  }
  const std::size_t age = choices_.one_in(3) ? choices_.below(variables_.size()) : 0;
  return variables_[variables_.size() - 1 - age].value;
}

testing::AssertionResult Program::check_results() {
  if (!variables_.empty()) variables_.back().fate = Fate::evaluated_together;
  std::erase_if(variables_,
                [](const Variable& variable) { return variable.fate == Fate::dropped; });
  std::vector<Tensor> together;
  std::string outputs;
  std::string kept;
  for (const auto& [value, fate] : variables_) {
    if (fate == Fate::evaluated_together) together.push_back(value.tensor);
    (fate == Fate::evaluated_together ? outputs : kept) += " " + value.text;
  }
  listing_ += "// One eval of" + outputs + "; the only other handles left:" + kept + "\n";
  eval(together);
  for (const auto& [value, fate] : variables_) {
    testing::AssertionResult result = matches(value.tensor, value.expected, value.error);
    if (!result) return result << "\nfor " << value.text;
  }
  return testing::AssertionSuccess();
}

}  // namespace kiln::test
