#pragma once

#include <cstdint>

#include "kiln/core/shape.hpp"
#include "kiln/lang/view.hpp"

// Where a thread is, and how threads work together.
namespace kiln {

/// The sizes of a block or a grid: `256`, or `{16, 16}`.
struct Dim3 {
  template <Integer X, Integer Y = int, Integer Z = int>
  constexpr Dim3(X along_x, Y along_y = 1, Z along_z = 1)
      : x(static_cast<std::int64_t>(along_x)),
        y(static_cast<std::int64_t>(along_y)),
        z(static_cast<std::int64_t>(along_z)) {}

  friend bool operator==(const Dim3&, const Dim3&) = default;

  std::int64_t x;
  std::int64_t y;
  std::int64_t z;
};

struct Index3 {
  Val<int> x;
  Val<int> y;
  Val<int> z;
};

namespace lang {

inline Index3 position(Position which) {
  return {Val<int>::of(position(which, 0)), Val<int>::of(position(which, 1)),
          Val<int>::of(position(which, 2))};
}

}  // namespace lang

/// In the block.
inline Index3 thread_index() { return lang::position(lang::Position::thread); }
/// In the grid.
inline Index3 block_index() { return lang::position(lang::Position::block); }
/// `block_index() * block_size() + thread_index()`.
inline Index3 global_index() { return lang::position(lang::Position::global); }
/// In blocks.
inline Index3 grid_size() { return lang::position(lang::Position::grid_size); }

// A kernel is compiled for its block size and its device, so these are C++ numbers.
struct BlockSize {
  int x;
  int y;
  int z;
};
BlockSize block_size();
/// Threads that run in lockstep: 32 on NVIDIA's GPUs, a SIMD register's lanes on the CPU, and 1
/// where OpenCL has no subgroups. Consecutive threads form one, with `x` running fastest.
int subgroup_size();

Val<int> subgroup_index();
Val<int> lane_index();

/// Waits for every thread of the block, and orders their memory accesses. All must reach it.
void barrier(lang::Location where = lang::Location::current());
/// Threads anywhere see this one's accesses before the fence happen before those after it.
void memory_fence();

namespace lang {

template <class X>
auto across(Lanes operation, const X& x, const Value& operand, Builtin combine, Location where) {
  return each_of<TypeOf<X>>(
      [&](const Value& part) { return across_lanes(operation, part, operand, combine, where); },
      x.get());
}

}  // namespace lang

// Every lane of a subgroup must reach these together. Where the lane to read from does not exist,
// a thread keeps its own value.

template <lang::Mixable X>
auto subgroup_shuffle(const X& x, const lang::Index& lane) {
  return lang::across(lang::Lanes::shuffle, x, lane.value, {}, lane.where);
}
/// From the lane whose index differs in the bits of `mask`.
template <lang::Mixable X>
auto subgroup_shuffle_xor(const X& x, const lang::Index& mask) {
  return lang::across(lang::Lanes::shuffle_xor, x, mask.value, {}, mask.where);
}
/// From the lane `distance` below.
template <lang::Mixable X>
auto subgroup_shuffle_up(const X& x, const lang::Index& distance) {
  return lang::across(lang::Lanes::shuffle_up, x, distance.value, {}, distance.where);
}
template <lang::Mixable X>
auto subgroup_shuffle_down(const X& x, const lang::Index& distance) {
  return lang::across(lang::Lanes::shuffle_down, x, distance.value, {}, distance.where);
}
template <lang::Mixable X>
auto subgroup_broadcast(const X& x, int lane = 0,
                        lang::Location where = lang::Location::current()) {
  return subgroup_shuffle(x, {lane, where});
}

/// A bit for each lane where `condition` holds.
inline Val<std::uint32_t> subgroup_ballot(const Val<bool>& condition,
                                          lang::Location where = lang::Location::current()) {
  return Val<std::uint32_t>::of(
      lang::across_lanes(lang::Lanes::ballot, condition.value(), {}, {}, where));
}
inline Val<bool> subgroup_any(const Val<bool>& condition,
                              lang::Location where = lang::Location::current()) {
  return subgroup_ballot(condition, where) != 0;
}
inline Val<bool> subgroup_all(const Val<bool>& condition,
                              lang::Location where = lang::Location::current()) {
  return subgroup_ballot(!condition, where) == 0;
}

#define KILN_OVER_LANES(name, operation, combine)                                      \
  template <lang::Numbers X>                                                           \
  auto name(const X& x, lang::Location where = lang::Location::current()) {            \
    return lang::across(lang::Lanes::operation, x, {}, lang::Builtin::combine, where); \
  }
KILN_OVER_LANES(subgroup_sum, reduce, add)
KILN_OVER_LANES(subgroup_prod, reduce, multiply)
KILN_OVER_LANES(subgroup_min, reduce, min)
KILN_OVER_LANES(subgroup_max, reduce, max)
KILN_OVER_LANES(subgroup_inclusive_sum, inclusive_scan, add)
KILN_OVER_LANES(subgroup_exclusive_sum, exclusive_scan, add)
KILN_OVER_LANES(subgroup_inclusive_prod, inclusive_scan, multiply)
KILN_OVER_LANES(subgroup_exclusive_prod, exclusive_scan, multiply)
#undef KILN_OVER_LANES

// Atomics take an element of device or shared memory, as in `atomic_add(counts[bin], 1)`, and give
// its old value. They order no other access: see `memory_fence`.

template <class T>
concept AtomicNumber = std::is_arithmetic_v<T> && !std::is_const_v<T> && sizeof(T) >= 4;
template <class T>
concept AtomicInteger = AtomicNumber<T> && Integer<T>;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KILN_ATOMIC(name, operation, Domain)                                               \
  template <Domain T>                                                                      \
  Val<T> name(Ref<T>&& element, const std::type_identity_t<Val<T>>& value) {               \
    return Val<T>::of(                                                                     \
        lang::atomic(lang::Atomic::operation, std::move(element).place(), value.value())); \
  }
// NOLINTEND(bugprone-macro-parentheses)
KILN_ATOMIC(atomic_add, add, AtomicNumber)
KILN_ATOMIC(atomic_min, min, AtomicNumber)
KILN_ATOMIC(atomic_max, max, AtomicNumber)
KILN_ATOMIC(atomic_exchange, exchange, AtomicNumber)
KILN_ATOMIC(atomic_and, bit_and, AtomicInteger)
KILN_ATOMIC(atomic_or, bit_or, AtomicInteger)
KILN_ATOMIC(atomic_xor, bit_xor, AtomicInteger)
#undef KILN_ATOMIC

template <AtomicNumber T>
Val<T> atomic_sub(Ref<T>&& element, const std::type_identity_t<Val<T>>& value) {
  return atomic_add(std::move(element), -value);
}

/// Stores `desired` if the element has the bits of `expected`.
template <AtomicNumber T>
Val<T> atomic_compare_exchange(Ref<T>&& element, const std::type_identity_t<Val<T>>& expected,
                               const std::type_identity_t<Val<T>>& desired) {
  return Val<T>::of(lang::atomic(lang::Atomic::compare_exchange, std::move(element).place(),
                                 desired.value(), expected.value()));
}

/// Sees what other blocks have written, which a plain read may not.
template <AtomicNumber T>
Val<T> atomic_load(Ref<T>&& element) {
  return atomic_compare_exchange(std::move(element), 0, 0);
}

}  // namespace kiln
