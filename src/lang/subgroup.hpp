#pragma once

#include <vector>

#include "lang/value.hpp"

// Every lane of the subgroup must reach these together. They take values of any type.
namespace kiln::lang {

/// `x` from `lane` of the subgroup.
Value shuffle(const Value& x, const Value& lane);

/// `x` from the lane whose index differs from this one's in the bits of `mask`.
Value shuffle_xor(const Value& x, int mask);

/// Transposes the square whose rows are the values and whose columns are the lanes.
std::vector<Value> transpose_lanes(std::vector<Value> rows);

}  // namespace kiln::lang
