#pragma once

#include "ir/kernel.hpp"

namespace kiln::ir {

/// Folds integer constants and identities, and computes each pure value once.
///
///     %1 = mul %i, 1              %2 = add %i, 5
///     %2 = add %1, (2 + 3)   =>   store p0, %2, 1, %2
///     %3 = add %i, 5
///     store p0, %2, 1, %3
Kernel simplify(const Kernel& kernel);

/// Drops unused values, and orders the rest by first use, loads first, so that the result does not
/// depend on the order in which a C++ compiler evaluated the operands. Nothing crosses an effect.
///
///     %1 = load p1, %i, 1         %1 = load p0, %i, 1
///     %2 = load p0, %i, 1    =>   %2 = load p1, %i, 1
///     %3 = neg %1                 %3 = sub %1, %2
///     %4 = sub %2, %1             store p2, %i, 1, %3
///     store p2, %i, 1, %4
Kernel canonicalize(const Kernel& kernel);

/// Verifies the kernel, and runs every pass in order.
inline Kernel optimize(const Kernel& kernel) {
  verify(kernel);
  return canonicalize(simplify(kernel));
}

}  // namespace kiln::ir
