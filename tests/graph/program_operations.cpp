#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "graph/program.hpp"

namespace kiln::test {
namespace {

using Result = std::optional<Value>;

template <class... Arguments>
std::string call(std::string_view function, const Value& x, const Arguments&... arguments) {
  std::ostringstream text;
  text << function << '(' << x.text;
  ((text << ", " << arguments), ...);
  text << ')';
  return text.str();
}

/// Values may be stored in any dtype, but arithmetic is in f32.
Tensor f32(const Value& x) { return astype(x.tensor, DType::f32); }

/// `inherited`, plus `roundings` of numbers up to `magnitude` unless those are exact integers.
double error_after(double inherited, double magnitude, double roundings = 1) {
  return inherited == 0 && magnitude * roundoff < 1 ? 0
                                                    : inherited + roundings * roundoff * magnitude;
}

/// The error that the operands bring to one product.
double product_error(const Value& a, const Value& b) {
  return a.error * b.magnitude() + b.error * a.magnitude() + a.error * b.error;
}

/// The last axis half of the time, else a random subset.
host::AxisList some_axes(Program& program, const Value& x) {
  const int rank = x.shape().rank();
  if (rank > 0 && program.choices().one_in(2)) return {rank - 1};
  host::AxisList axes;
  while (axes.empty() && rank > 0) {
    for (int axis = 0; axis < rank; ++axis) {
      if (program.choices().one_in(2)) axes.push_back(axis);
    }
  }
  return axes;
}

double lane_length(const Value& x, const host::AxisList& axes) {
  double length = 1;
  for (const int axis : axes) length *= static_cast<double>(x.shape()[axis]);
  return length;
}

Result permute(Program& program, const Value& x) {
  host::AxisList order;
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    order.insert(order.begin() + program.choices().below(axis + 1), axis);
  }
  return Value{permute_dims(x.tensor, order), host::permute_dims(x.expected, order), x.error,
               call("permute_dims", x, Shape(order))};
}

/// Deals the prime factors of the sizes, in order, into new axes: this merges, splits and regroups.
Result regroup(Program& program, const Value& x) {
  Shape shape{1};
  for (std::int64_t size : x.shape()) {
    for (std::int64_t factor = 2; size > 1; ++factor) {
      for (; size % factor == 0; size /= factor) {
        shape[-1] *= factor;
        if (shape.rank() < 4 && program.choices().one_in(2)) shape.push_back(1);
      }
    }
  }
  if (program.choices().one_in(3)) std::swap(shape[0], shape[-1]);
  return Value{reshape(x.tensor, shape), host::reshape(x.expected, shape), x.error,
               call("reshape", x, shape)};
}

Result repeat(Program& program, const Value& x) {
  if (x.shape().rank() > 4) return {};
  const int axis = program.choices().below(x.shape().rank() + 1);
  std::vector<std::int64_t> sizes(x.shape().begin(), x.shape().end());
  sizes.insert(sizes.begin() + axis, 1);
  const Array expanded = host::reshape(x.expected, sizes);
  sizes[axis] = 1 + program.choices().below(5);
  return Value{broadcast_to(expand_dims(x.tensor, axis), sizes),
               host::broadcast_to(expanded, sizes), x.error,
               call("broadcast_to", {.text = call("expand_dims", x, axis)}, Shape(sizes))};
}

Result along_an_axis(Program& program, const Value& x) {
  if (x.shape().rank() == 0) return {};
  Samples& choices = program.choices();
  const int axis = choices.below(x.shape().rank());
  const std::int64_t size = x.shape()[axis];
  switch (choices.below(6)) {
    case 0:
    case 1:
      return Value{flip(x.tensor, axis), host::flip(x.expected, axis), x.error,
                   call("flip", x, axis)};
    case 2: {
      const Value at = program.input({1 + choices.below(size + 2)}, DType::i32, -size, size - 1);
      return Value{take(x.tensor, at.tensor, axis), host::take(x.expected, at.expected, axis),
                   x.error, call("take", x, at.text, axis)};
    }
    case 3: {
      const Value y = program.partner(
          [&](const Value& other) { return other.shape() == x.shape(); }, x.shape());
      return Value{concat({f32(x), f32(y)}, axis), host::concat(x.expected, y.expected, axis),
                   std::max(x.error, y.error), call("concat", x, y.text, axis)};
    }
    default: {
      const std::int64_t start = choices.below(size / 2 + size % 2);
      const std::int64_t stop = size - choices.below(size / 4 + 1);
      const std::int64_t step = choices.one_in(2) ? 1 : 2 + choices.below(2);
      return Value{slice(x.tensor, axis, start, stop, step),
                   host::slice(x.expected, axis, start, stop, step), x.error,
                   call("slice", x, axis, start, stop, step)};
    }
  }
}

Result store(Program& program, const Value& x) {
  constexpr std::array types{DType::i8, DType::f16, DType::bf16, DType::i32, DType::i64};
  if (x.error > 0 || x.magnitude() > INT8_MAX || program.choices().one_in(3)) {
    return Value{contiguous(x.tensor), x.expected, x.error, call("contiguous", x)};
  }
  const DType type = types[program.choices().below(types.size())];
  return Value{astype(x.tensor, type), x.expected, 0, call("astype", x, type)};
}

Result unary(Program& program, const Value& x) {
  switch (program.choices().below(4)) {
    case 0: return Value{abs(f32(x)), host::abs(x.expected), x.error, call("abs", x)};
    case 1: return Value{relu(f32(x)), host::maximum(x.expected, 0), x.error, call("relu", x)};
    case 2:
      return Value{tanh(f32(x)), host::tanh(x.expected), x.error + 10 * roundoff, call("tanh", x)};
    default: {
      const int from = program.choices().below(5);
      return Value{from - f32(x), from - x.expected, error_after(x.error, x.magnitude() + from),
                   std::to_string(from) + " - " + x.text};
    }
  }
}

Value combine(Program& program, const Value& a, const Value& b) {
  const double both = a.error + b.error;
  switch (program.choices().below(both == 0 ? 4 : 3)) {
    case 0:
      return {f32(a) - f32(b), a.expected - b.expected,
              error_after(both, a.magnitude() + b.magnitude()), a.text + " - " + b.text};
    case 1:
      return {f32(a) * f32(b) + f32(b), a.expected * b.expected + b.expected,
              error_after(product_error(a, b) + b.error, (a.magnitude() + 1) * b.magnitude(), 2),
              a.text + " * " + b.text + " + " + b.text};
    case 2:
      return {maximum(f32(a), f32(b)), host::maximum(a.expected, b.expected), both,
              call("maximum", a, b.text)};
    default:
      return {where(f32(a) > f32(b), f32(a), -f32(b)),
              host::zip(a.expected, b.expected, [](double x, double y) { return x > y ? x : -y; }),
              0, call("where", {.text = a.text + " > " + b.text}, a.text, "-" + b.text)};
  }
}

Result binary(Program& program, const Value& x) {
  Shape thinner = x.shape();
  for (int axis = 0; axis < thinner.rank(); ++axis) {
    if (program.choices().one_in(3)) thinner[axis] = 1;
  }
  // Combining `x` with itself would mostly give zeros, which hide faults.
  const auto fits = [&](const Value& y) {
    return y.text != x.text && host::can_broadcast(y.shape(), x.shape()) &&
           host::broadcast_shapes(y.shape(), x.shape()).count() <= Program::most_elements;
  };
  return combine(program, x, program.partner(fits, thinner));
}

Value reduced(Program& program, const Value& x, bool keepdims) {
  const host::AxisList axes = some_axes(program, x);
  const double length = lane_length(x, axes);
  using Reduction = Tensor (*)(const Tensor&, const Axes&, bool);
  const auto by = [&](const char* name, Reduction on_device, auto on_host, double error) {
    return Value{on_device(f32(x), axes, keepdims),
                 host::reduce(x.expected, on_host, axes, keepdims), error,
                 call(name, x, Shape(axes), keepdims)};
  };
  const int kind = program.choices().below(5);
  if (kind == 0) return by("max", max, host::max_of, x.error);
  if (kind == 1 && x.error == 0) return by("argmin", argmin, host::argmin_of, 0);
  if (kind == 2) return by("mean", mean, host::mean_of, x.error + 2 * sum_roundoff * x.magnitude());
  return by("sum", sum, host::sum_of,
            error_after(length * x.error, length * x.magnitude(), sum_roundoff / roundoff));
}

Result reduce(Program& program, const Value& x) {
  return reduced(program, x, program.choices().one_in(2));
}

/// Uses a reduction on the elements that it came from, as a normalisation does.
Result reduce_and_spread(Program& program, const Value& x) {
  return combine(program, x, reduced(program, x, true));
}

Result normalize(Program& program, const Value& x) {
  const host::AxisList axes = some_axes(program, x);
  if (axes.empty()) return {};
  const double noise = x.error + 2 * sum_roundoff * (1 + x.magnitude());
  if (axes != host::AxisList{x.shape().rank() - 1} || program.choices().one_in(2)) {
    return Value{softmax(f32(x), axes), host::softmax(x.expected, axes), noise,
                 call("softmax", x, Shape(axes))};
  }
  // With an epsilon of 1, no row of the Jacobian adds up to more than 2 + sqrt(length).
  return Value{layer_norm(f32(x), 1), host::layer_norm(x.expected, axes, 1),
               (2 + std::sqrt(lane_length(x, axes))) * noise, call("layer_norm", x, 1)};
}

Value transposed(const Value& x) {
  return {matrix_transpose(x.tensor), host::matrix_transpose(x.expected), x.error,
          call("matrix_transpose", x)};
}

Result multiply_matrices(Program& program, const Value& x) {
  if (x.shape().rank() < 2) return {};
  const std::int64_t inner = x.shape()[-1];
  const int inner_axis = program.choices().one_in(2) ? -1 : -2;
  Shape fallback{inner, inner};
  fallback[-3 - inner_axis] = program.random_size();
  const auto fits = [&](const Value& y) {
    return (y.shape() == x.shape() || y.shape().rank() == 2) && y.shape()[inner_axis] == inner;
  };
  if (fallback.count() > Program::most_elements) return {};
  Value y = program.partner(fits, fallback);
  if (inner_axis == -1) y = transposed(y);
  if (x.shape().count() / inner * y.shape()[-1] > Program::most_elements) return {};
  const auto terms = static_cast<double>(inner);
  return Value{
      matmul(f32(x), f32(y)), host::matmul(x.expected, y.expected),
      error_after(terms * product_error(x, y), terms * x.magnitude() * y.magnitude(), terms),
      call("matmul", x, y.text)};
}

}  // namespace

std::span<const Operation> operations() {
  // An operation that is listed twice is drawn twice as often.
  static constexpr std::array all{unary,
                                  unary,
                                  binary,
                                  binary,
                                  binary,
                                  permute,
                                  permute,
                                  regroup,
                                  repeat,
                                  along_an_axis,
                                  along_an_axis,
                                  along_an_axis,
                                  store,
                                  reduce,
                                  reduce_and_spread,
                                  reduce_and_spread,
                                  normalize,
                                  multiply_matrices,
                                  multiply_matrices};
  return all;
}

}  // namespace kiln::test
