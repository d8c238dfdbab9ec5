#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/checks.hpp"

// Random programs, run on the device and on the host side by side. Every sequence of steps is a
// valid program, so a failing one can be shrunk by leaving steps out.
namespace kiln::test {

struct Value {
  Tensor tensor;
  Array expected;
  /// A bound on every element's error. Zero means exact integers, whose comparisons are safe.
  double error = 0;
  /// The C++ that computes it; once it is part of the program, its variable.
  std::string text;

  const Shape& shape() const { return expected.shape; }
  double magnitude() const { return host::max_of(host::abs(expected).values); }
};

class Program;

/// Computes a new value from `x`, or nothing if `x` does not suit it.
using Operation = std::optional<Value> (*)(Program& program, const Value& x);
std::span<const Operation> operations();

struct Step {
  std::size_t operation;
  /// Decides the operands, the arguments, and what becomes of the result.
  std::uint32_t seed;
};

class Program {
 public:
  static constexpr std::int64_t most_elements = 40'000;

  /// The same steps on other data repeat the structure, and so are replayed.
  explicit Program(std::uint64_t data_seed) : data_(data_seed) {}

  /// A failure lists the program.
  testing::AssertionResult run(const std::vector<Step>& steps);

  // For operations:
  Samples& choices() { return choices_; }
  std::int64_t random_size();
  Value input(const Shape& shape, DType type = DType::f32, std::int64_t low = -3,
              std::int64_t high = 3);
  /// Usually an earlier value that `fits`; else a new input of the shape `fallback`.
  Value partner(const std::function<bool(const Value&)>& fits, const Shape& fallback);

 private:
  enum class Fate { dropped, evaluated_together, read_afterwards };
  struct Variable {
    Value value;
    Fate fate;
  };

  void take(const Step& step);
  Value define(Value value);
  Value operand();
  testing::AssertionResult check_results();

  Samples data_;
  Samples choices_;
  std::vector<Variable> variables_;
  std::string listing_;
  int names_used_ = 0;
};

}  // namespace kiln::test
