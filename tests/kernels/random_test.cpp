// KILN_RANDOM_SEED is the first seed, and KILN_RANDOM_COUNT the number of kernels.
// KILN_RANDOM_SHRINK=1 cuts a failing program down before it is printed. KILN_RANDOM_VERBOSE=1
// prints each program before it runs, in case that ends the process.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>

#include "kernels/random_program.hpp"
#include "kiln/kiln.hpp"

namespace kiln::test::random_kernels {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

/// Empty if the device agrees with the interpreter.
std::string first_difference(const Program& program) {
  const Memory expected = interpret(program, default_device().info().subgroup_size);
  const Memory actual = run_on_device(program);
  for (std::size_t i = 0; i < program.arrays.size(); ++i) {
    const DType type = program.arrays[i].type;
    for (std::size_t j = 0; j < actual[i].size(); ++j) {
      const Bits got = actual[i][j];
      const Bits wanted = expected[i][j];
      if (got == wanted ||
          (std::isnan(number_of(type, got)) && std::isnan(number_of(type, wanted))))
        continue;
      return fmt::format("a{}[{}] is {}, not {}", i, j, text_of(type, got), text_of(type, wanted));
    }
  }
  return "";
}

std::string problem_with(const Program& program) {
  try {
    return first_difference(program);
  } catch (const std::exception& error) {
    return error.what();
  }
}

bool uses(const Expr& expr, Op op, int number) {
  return (expr.op == op && std::cmp_equal(expr.immediate, number)) ||
         std::ranges::any_of(expr.operands, [&](const Expr& x) { return uses(x, op, number); });
}

/// Whether any statement reads that variable or array, or assigns to the variable.
bool uses(const Body& body, Op op, int number) {
  return std::ranges::any_of(body, [&](const Statement& each) {
    return (op == Op::variable && each.kind <= Kind::across && each.target == number) ||
           std::ranges::any_of(each.values, [&](const Expr& x) { return uses(x, op, number); }) ||
           std::ranges::any_of(each.bodies, [&](const Body& x) { return uses(x, op, number); });
  });
}

/// Drops each statement of `body`, a part of `program`, that the failure does not need.
void shrink(const Program& program, Body& body) {
  for (auto i = std::ssize(body) - 1; i >= 0; --i) {
    const Statement dropped = body[i];
    body.erase(body.begin() + i);
    const bool is_first_exchange = dropped.kind == Kind::exchange && &body == &program.body;
    const bool is_needed =
        (dropped.kind == Kind::declare && uses(body, Op::variable, dropped.target)) ||
        (is_first_exchange && uses(body, Op::load, dropped.target));
    if (!is_needed && !problem_with(program).empty()) continue;
    for (Body& inner : body.insert(body.begin() + i, dropped)->bodies) shrink(program, inner);
  }
}

TEST(RandomKernels, AgreeWithTheInterpreter) {
  const DeviceInfo device = default_device().info();
  const std::uint64_t first = setting("KILN_RANDOM_SEED", 1);
  const std::uint64_t count = setting("KILN_RANDOM_COUNT", device.id == "cpu" ? 40 : 24);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    Program program = generate(seed, device.has_f64);
    if (setting("KILN_RANDOM_VERBOSE", 0) != 0)
      std::cerr << "seed " << seed << '\n' << text_of(program);
    std::string problem = problem_with(program);
    if (problem.empty()) continue;
    if (setting("KILN_RANDOM_SHRINK", 0) != 0) {
      shrink(program, program.body);
      problem = problem_with(program);
    }
    ADD_FAILURE() << "KILN_RANDOM_SEED=" << seed << ": " << problem << '\n' << text_of(program);
  }
}

// What it has found, which few seeds reach.

TEST(RandomKernels, SixteenBitFloatsAreRoundedOnce) {
  const Buffer<int> in(std::vector{0x1010001, -0x102ffff, 7, 37});
  Buffer<float> out(3);
  Kernel("round", [](View<const int> x, View<float> y) {
    for (int i = 0; i < 2; ++i) y[i] = cast<float>(cast<BFloat16>(x[i]));
    y[2] = cast<float>(fma(cast<BFloat16>(x[2]), cast<BFloat16>(x[3]), -1e-9));
  }).launch(1, 1, in, out);
  EXPECT_EQ(out.to_vector(), (std::vector<float>{0x1020000, -0x1020000, 258}));
}

TEST(RandomKernels, ConstantsAreRoundedLikeOtherValues) {
  Buffer<float> out(2, 7.0F);
  Kernel("constants", [](View<float> y) {
    y[0] = floor(y[0] + NAN);
    y[1] = rint(Val<float>(1e30F));
  }).launch(1, 1, out);
  EXPECT_TRUE(std::isnan(out.to_vector()[0]));
  EXPECT_EQ(out.to_vector()[1], 1e30F);
}

TEST(RandomKernels, TheLowestShortStaysNegative) {
  const Buffer<std::int16_t> in(std::vector<std::int16_t>{-32768, -5});
  Buffer<int> out(2);
  Kernel("abs", [](View<const std::int16_t> x, View<int> y) {
    y[thread_index().x] = abs(x[thread_index().x]);
  }).launch(1, 2, in, out);
  EXPECT_EQ(out.to_vector(), (std::vector{-32768, 5}));
  EXPECT_EQ((-as_tensor(in.span(), {2})).to_vector<int>(), (std::vector{-32768, 5}));
  EXPECT_EQ(abs(as_tensor(in.span(), {2})).to_vector<int>(), (std::vector{-32768, 5}));
}

TEST(RandomKernels, UniformControlIsNotRefused) {
  Buffer<int> out(32);
  Kernel("uniform", [](Val<int> n, View<int> y) {
    const Val<int> thread = thread_index().x;
    KILN_IF(n > 0) {
      KILN_IF(n > 1) { KILN_RETURN; }
    }
    barrier();
    KILN_IF(subgroup_any(thread < 32)) { y[thread] = subgroup_max(n); }
    KILN_IF(thread > 0) { KILN_RETURN; }
  }).launch(1, 32, 1, out);
  EXPECT_EQ(out.to_vector(), std::vector(32, 1));
}

}  // namespace
}  // namespace kiln::test::random_kernels
