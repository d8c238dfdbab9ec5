#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lang/builder.hpp"
#include "lang/value.hpp"

namespace kiln::lang {

/// A mutable value of one thread. Copies of the object name the same variable.
class Variable {
 public:
  explicit Variable(const Value& initial);
  /// Names a variable that exists.
  static Variable of(const Value& variable) {
    Variable result;
    result.variable_ = variable;
    return result;
  }

  Value get() const;
  void set(const Value& value) const;
  ir::Id id() const { return variable_.id(); }

 private:
  Variable() = default;

  Value variable_;
};

/// Elements in device or shared memory. Accesses are not checked; a false mask skips one, and then
/// a load gives zero. A vector of `n` elements must be aligned to `n` elements.
class Array {
 public:
  /// The kernel's next parameter.
  static Array parameter(DType type);
  /// Uninitialised memory of the block, valid to the end of the enclosing branch or loop.
  static Array shared(DType type, int count, int alignment = 64);

  static Array of(const Value& array) { return Array(array); }
  /// The same bytes as elements of another type.
  Array as(DType other) const {
    Array result = *this;
    result.type_ = other;
    return result;
  }

  DType type() const { return type_; }
  ir::Id id() const { return array_.id(); }
  Value load(const Value& index, const Value& mask = true) const;
  std::vector<Value> load_vector(const Value& index, int width, const Value& mask = true) const;
  void store(const Value& index, const Value& value, const Value& mask = true) const;
  /// On the CPU `bypass_caches` needs a subgroup's elements to be aligned as a whole.
  void store_vector(const Value& index, std::span<const Value> values, const Value& mask = true,
                    bool bypass_caches = false) const;
  void prefetch(const Value& index) const;

 private:
  explicit Array(Value array) : array_(array), type_(array.type()) {}

  Value array_;
  DType type_;
};

/// The kernel's next parameter.
Value parameter(DType type);

// These are i32.
Value block_index();
Value thread_index();
Value subgroup_index();
Value lane_index();

void if_then(const Value& condition, const std::function<void()>& then,
             const std::function<void()>& otherwise = {});

void if_rarely(const Value& condition, const std::function<void()>& then);

/// Runs `body` until it gives false.
void repeat(const std::function<Value()>& body);

/// Runs `body` for `begin`, `begin + step`, ... below `end`. The step is positive.
void loop(const Value& begin, const Value& end, const Value& step,
          const std::function<void(const Value&)>& body);

/// Waits for every thread of the block, and orders their memory accesses.
void barrier();

/// Has the CPU empty its vector registers. Put it before a loop that needs them all: LLVM would
/// keep other loops' constants there, and spill this one's values.
void spill_registers();

/// Runs `body`, and then frees the shared memory that it declared. End `body` with a barrier if
/// anything after it declares more.
inline void shared_scope(const std::function<void()>& body) {
  Builder::current().shared_scope(body);
}

}  // namespace kiln::lang
