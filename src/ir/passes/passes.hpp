#pragma once

#include "core/settings.hpp"
#include "ir/kernel.hpp"
#include "ir/target.hpp"

namespace kiln::ir {

/// Folds integer constants and identities, and computes each pure value once. With subgroups of one
/// lane, shuffles and ballots fold too.
///
///     %1 = mul %i, 1              %2 = add %i, 5
///     %2 = add %1, (2 + 3)   =>   store p0, %2, 1, %2
///     %3 = add %i, 5
///     store p0, %2, 1, %3
Kernel simplify(const Kernel& kernel, bool has_one_lane = false);

/// Drops unused values, and orders the rest by first use, loads first, so that the result does not
/// depend on the order in which a C++ compiler evaluated the operands. Nothing crosses an effect.
///
///     %1 = load p1, %i, 1         %1 = load p0, %i, 1
///     %2 = load p0, %i, 1    =>   %2 = load p1, %i, 1
///     %3 = neg %1                 %3 = sub %1, %2
///     %4 = sub %2, %1             store p2, %i, 1, %3
///     store p2, %i, 1, %4
Kernel canonicalize(const Kernel& kernel);

/// Orders the values between two effects by their depth, so that independent chains advance
/// together. A CPU core looks too short a way ahead to overlap long ones by itself.
///
///     %1 = mul %a, %a          %1 = mul %a, %a
///     %2 = add %1, 1     =>    %3 = mul %b, %b
///     %3 = mul %b, %b          %2 = add %1, 1
///     %4 = add %3, 1           %4 = add %3, 1
Kernel interleave(Kernel kernel);

/// Verifies the kernel, and runs every pass in order. Under `KILN_DUMP` it keeps the history.
inline Kernel optimize(const Kernel& kernel, const Target& target) {
  verify(kernel);
  decltype(Kernel::history) history;
  const auto note = [&](const char* step, const Kernel& state) {
    if (!settings().dump_dir.empty()) history.emplace_back(step, print(state));
  };
  note("traced", kernel);
  Kernel result = simplify(kernel, target.subgroup_size == 1);
  note("simplify", result);
  result = canonicalize(result);
  note("canonicalize", result);
  if (target.is_cpu()) {
    result = interleave(std::move(result));
    note("interleave", result);
  }
  result.history = std::move(history);
  return result;
}

}  // namespace kiln::ir
