#pragma once

#include <cstdint>
#include <initializer_list>
#include <source_location>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/core/dtype.hpp"
#include "kiln/core/scalar.hpp"
#include "kiln/ir/atomic.hpp"

// What the kernel language's typed templates call. Nothing here is for users.
namespace kiln::lang {

using Location = std::source_location;

/// An immutable value on the device, or a C++ number that takes the type of whatever it meets.
/// It has no conversion to `bool`, so a native `if` on it does not compile.
class Value {
 public:
  Value() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) : literal_(number) {}
  /// The result of an instruction of the kernel being traced.
  static Value of(std::int32_t id);

  bool is_literal() const { return id_ < 0; }
  /// A number on its own is bool, i32 or f32.
  DType type() const;
  /// The value's instruction; a number becomes a constant of `literal_type`.
  std::int32_t id(DType literal_type) const;
  std::int32_t id() const { return id(type()); }

 private:
  std::int32_t id_ = -1;
  /// Tells a value that was kept from another kernel.
  std::uint32_t trace_ = 0;
  Scalar literal_ = 0;
};

using Values = std::vector<Value>;

Value constant_bits(DType type, std::uint64_t bits);
/// Converts between any two types. Floats round to nearest even, and become integers by truncation.
Value cast(const Value& x, DType type);
Value bitcast(const Value& x, DType type);
Value saturating_cast(const Value& x, DType type);

// clang-format off
enum class Builtin : std::uint8_t {
  negate, invert, abs, sign, sqrt, rsqrt, cbrt, floor, ceil, trunc, round, rint,
  exp, exp2, expm1, log, log2, log10, log1p, sin, cos, tan, asin, acos, atan,
  sinh, cosh, tanh, asinh, acosh, atanh, erf, erfc, isnan, isinf, isfinite,
  popcount, countl_zero, countr_zero, reverse_bits,
  add, subtract, multiply, divide, remainder, bit_and, bit_or, bit_xor, shift_left, shift_right,
  equal, not_equal, less, less_equal, greater, greater_equal,
  min, max, pow, atan2, hypot, copysign, mul_hi, add_sat, sub_sat,
  fma, clamp, select
};
// clang-format on

/// The operands have one type, except for `select`'s condition.
Value apply(Builtin function, std::initializer_list<Value> operands);
/// Throws if `right` loads memory that a short-circuit after `left` would have skipped.
void require_no_short_circuit(const Value& left, const Value& right);
/// The common width of vectors; zero stands for a scalar.
std::size_t common_width(std::initializer_list<std::size_t> widths);
void check_component(std::size_t position, std::size_t width);

Value new_variable(const Value& initial, Location where);
Value read(const Value& variable);
void write(const Value& variable, const Value& value);

/// How a type lies in memory: as one scalar or, for a struct, as unsigned words.
struct Form {
  DType part;
  int bytes;
  int alignment;

  constexpr int parts() const { return bytes / size_of(part); }
};

template <class T>
inline constexpr Form form_of{integer_type(alignof(T) < 4 ? alignof(T) : 4, false), sizeof(T),
                              alignof(T)};
template <Element T>
inline constexpr Form form_of<T>{dtype_of<T>, sizeof(T), alignof(T)};

Values constant_parts(const void* object, Form form);
Values get_field(const Values& words, int byte_offset, Form field);
Values set_field(Values words, int byte_offset, const Values& field);

/// A run of elements in some array.
struct Window {
  int array = -1;  ///< In the kernel's list.
  Form form{};
  Value offset;  ///< In parts.
  Value size;    ///< In elements.
};

/// A checked position in a window.
struct Place {
  Window window;
  Value part;  ///< From the start of the array.
  Value mask;
  int byte_offset = 0;
  Location where;
};

/// What a load gave, and how to tell the race checker that it was never wanted.
struct Loaded {
  Values parts;
  std::int32_t check = -1;
};

Window shared_window(Form form, std::int64_t count, int alignment, Location where);
Window local_window(Form form, std::int64_t count, Location where);
Window constant_window(Form form, const void* values, std::size_t count, Location where);
Window slice(const Window& window, const Value& first, const Value& count, Location where);
Window reinterpret(const Window& window, Form form, Location where);

/// Of `count` adjacent elements.
Place locate(const Window& window, const Value& index, int count, Location where);
Place locate(const Window& window, const Values& sizes, const Values& strides,
             const Values& indices, Location where);
Loaded load(const Place& place, DType type, int count);
void discard(const Loaded& loaded);
void store(const Place& place, const Values& parts);

using ir::Atomic;
/// Gives the old value.
Value atomic(Atomic operation, const Place& place, const Value& value, const Value& expected = {});

Value unpack(const Window& window, const Value& index, int bits, bool is_signed, Location where);

/// The two sides of a branch, as two turns of a native loop.
class Branch {
 public:
  Branch(const Value& condition, Location where);
  Branch(const Branch&) = delete;
  Branch& operator=(const Branch&) = delete;
  ~Branch();

  bool is_open() const { return side_ < 2; }
  bool is_then() const { return side_ == 0; }
  void next();

 private:
  Location where_;
  int side_ = 0;
};

/// A loop, as one turn of a native one.
class Loop {
 public:
  /// Runs until `test` fails.
  explicit Loop(Location where);
  Loop(const Value& begin, const Value& end, const Value& step, Location where);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  bool is_open() const { return is_open_; }
  const Value& index() const { return index_; }
  bool test(const Value& condition);
  /// What follows runs after a `KILN_CONTINUE` too.
  void end_body();
  void close();

 private:
  Location where_;
  Value index_;
  bool is_open_ = true;
};

class Switch {
 public:
  Switch(const Value& value, Location where);
  Switch(const Switch&) = delete;
  Switch& operator=(const Switch&) = delete;
  ~Switch();

  /// For the innermost switch. No labels mean the default.
  static Value matches(std::initializer_list<std::int64_t> labels, Location where);
};

enum class Jump : std::uint8_t { next_turn, leave_loop, leave_kernel };
void jump(Jump kind, Location where);

enum class Position : std::uint8_t { thread, block, global, grid_size };
Value position(Position which, int axis);

enum class Lanes : std::uint8_t {
  shuffle,
  shuffle_xor,
  shuffle_up,
  shuffle_down,
  ballot,
  reduce,
  inclusive_scan,
  exclusive_scan
};
/// `operand` is the lane, the mask or the distance; `combine` is for a reduction or a scan.
Value across_lanes(Lanes operation, const Value& x, const Value& operand, Builtin combine,
                   Location where);

void print(std::string_view format, const Values& values, Location where);
void assert_that(const Value& condition, std::string_view message, Location where);

enum class FragmentRole : std::uint8_t { a, b, sums };
Window new_fragment(DType type, Location where);
void fill_fragment(const Window& fragment, const Value& value);
/// Between a fragment and the matrix whose first element is `matrix[first]`.
void move_fragment(bool is_store, FragmentRole role, const Window& fragment, const Window& matrix,
                   const Value& first, const Value& row_stride, const Value& column_stride,
                   Location where);
void multiply_fragments(const Window& sums, const Window& a, const Window& b, DType type,
                        Location where);
void copy_async(const Place& from, const Place& to, int count);

}  // namespace kiln::lang
