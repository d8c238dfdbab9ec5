#pragma once

#include <span>
#include <string>
#include <vector>

#include "lang/statements.hpp"

// NVIDIA's own instructions. Each throws a `DeviceError` that names it where the device lacks it.
namespace kiln::lang {

/// Inline PTX, in which `%0`, `%1`, ... are `changed` and then `read`. It is never moved or
/// removed. It needs CUDA and a compute capability from `first` to `last`.
void ptx(const std::string& text, std::span<const Variable> changed, const std::vector<Value>& read,
         int first = 80, int last = 1000);

/// As in `{%2, %3, %4}`.
std::string ptx_list(int first, int count);

/// The address of an element: u32 in shared memory, and otherwise u64.
Value address_of(const Array& array, const Value& index);

/// Waits for the lanes of the subgroup, and orders their memory accesses.
void subgroup_barrier();

// Asynchronous copies by each thread (sm_80 and later).

/// Starts to copy 16 aligned bytes into shared memory. Only the first `bytes` are read; the rest
/// are zero.
void copy_async(const Value& to, const Value& from, const Value& bytes);
/// Closes a group of this thread's copies.
void commit_copies();
/// Waits until at most `pending` groups are unfinished.
void wait_for_copies(int pending);

// Matrix fragments of one subgroup (sm_80 and later). In an 8 x 8 matrix, lane `l` has the two
// elements of row `l / 4` from column `2 * (l % 4)`: as two f32, or as one u32 if they have 16
// bits.

/// Four 8 x 8 matrices, whose rows' addresses come from the lanes in order.
std::vector<Value> load_fragments(const Value& row_address, bool transposed);

/// `sums += a * transpose(b)`, for `sums` of 16 x 8 (upper, lower), `a` of 16 x 16 (upper left,
/// lower left, upper right, lower right) and `b` of 8 x 16 (left, right), in f16 or bf16.
void multiply_fragments(std::span<const Variable> sums, std::span<const Value> a,
                        std::span<const Value> b, DType type);

}  // namespace kiln::lang
