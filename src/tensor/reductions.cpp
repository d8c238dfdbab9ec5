#include <algorithm>

#include "kiln/tensor/autodiff.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/reductions.hpp"
#include "kiln/tensor/views.hpp"
#include "tensor/primitives.hpp"
#include "tensor/tape.hpp"

namespace kiln {
namespace {

using kernels::Reduction;

/// A reduction's axes, checked against a shape.
struct Rows {
  Rows(const char* name, const Shape& whole, const Axes& chosen, bool keepdims)
      : operation(name), axes(chosen), kept(whole), along(whole) {
    for (const std::int64_t axis : axes.resolve(operation, whole.rank())) mask |= 1U << axis;
    for (int axis = 0; axis < whole.rank(); ++axis) {
      const bool is_reduced = (mask >> axis & 1U) != 0;
      (is_reduced ? kept : along)[axis] = 1;
      if (keepdims || !is_reduced) result.push_back(kept[axis]);
    }
  }

  std::int64_t length() const { return along.count(); }

  const char* operation;
  const Axes& axes;
  std::uint8_t mask = 0;
  Shape kept;   ///< With 1 on the reduced axes.
  Shape along;  ///< With 1 on the others.
  Shape result;
};

/// `x` has a type that kernels compute in. The result is not taped.
Tensor reduce(Reduction reduction, const Tensor& x, const Rows& rows) {
  const bool is_position = reduction == Reduction::argmax || reduction == Reduction::argmin;
  const DType type = is_position ? DType::i64 : x.dtype();
  if (rows.length() == 0) {
    if (reduction > Reduction::prod)
      fail("{}: an axis of {} is empty, so there is no such element", rows.operation, x.shape());
    return full(rows.result, reduction == Reduction::prod ? 1 : 0, type, x.device());
  }
  if (rows.length() == 1 && !is_position) return reshape(stop_gradient(x), rows.result);
  const graph::Operation operation{graph::Kind::reduce, type, reduction, rows.mask};
  if (!is_position)
    return make_tensor(x.device(), operation, x.shape(), rows.result, std::array{input(x)});
  if (rows.length() == 1) return reshape(where(isnan(x), 0, 0), rows.result);
  const Tensor position = positions(x.device(), rows.along);
  return make_tensor(x.device(), operation, x.shape(), rows.result,
                     std::array{input(x), input(position)});
}

Tensor as_summable(const Tensor& x) {
  return is_floating(x.dtype())
             ? widen(x)
             : astype(x, is_unsigned_integer(x.dtype()) ? DType::u64 : DType::i64);
}

Tensor as_comparable(const Tensor& x) {
  return is_floating(x.dtype()) ? widen(x)
                                : astype(x, x.dtype() == DType::boolean ? DType::u8 : x.dtype());
}

Tensor narrow_like(Tensor result, const Tensor& x) {
  if (is_half(x.dtype())) return astype(result, x.dtype());
  return result;
}

Tensor sum_rows(const Tensor& x, const Rows& rows) {
  const auto rule = [kept = rows.kept](const Step& step, const Tensor& gradient, int) {
    return broadcast_to(reshape(gradient, kept), step.inputs[0].shape());
  };
  return Tape::track(reduce(Reduction::sum, x, rows), rule, x);
}

Tensor extreme(Reduction reduction, const Tensor& x, const Rows& rows) {
  // Ties share the gradient.
  const auto rule = [kept = rows.kept, axes = rows.axes](const Step& step, const Tensor& gradient,
                                                         int) {
    const Tensor is_extreme =
        astype(step.inputs[0] == reshape(step.result, kept), gradient.dtype());
    return is_extreme * (reshape(gradient, kept) / sum(is_extreme, axes, true));
  };
  const Tensor comparable = as_comparable(x);
  return astype(Tape::track(reduce(reduction, comparable, rows), rule, comparable), x.dtype());
}

Tensor variance(const Tensor& x, const Rows& rows, double correction) {
  const Tensor wide = widen(x);
  const double count = std::max(static_cast<double>(rows.length()) - correction, 0.0);
  return sum_rows(square(wide - mean(wide, rows.axes, true)), rows) / count;
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  const Rows rows("sum", x.shape(), axes, keepdims);
  return is_wide(x.dtype()) ? sum_rows(x, rows) : narrow_like(sum_rows(as_summable(x), rows), x);
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  const Rows rows("prod", x.shape(), axes, keepdims);
  // The product of the others, without dividing by zero.
  const auto rule = [kept = rows.kept, axes](const Step& step, const Tensor& gradient, int) {
    const Tensor is_zero = step.inputs[0] == 0;
    const Tensor nonzero = where(is_zero, 1, step.inputs[0]);
    const Tensor other_zeros = sum(is_zero, axes, true) - is_zero;
    return where(other_zeros > 0, 0, reshape(gradient, kept) * prod(nonzero, axes, true) / nonzero);
  };
  const Tensor wide = as_summable(x);
  return narrow_like(Tape::track(reduce(Reduction::prod, wide, rows), rule, wide), x);
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  return extreme(Reduction::max, x, {"max", x.shape(), axes, keepdims});
}
Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  return extreme(Reduction::min, x, {"min", x.shape(), axes, keepdims});
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  const Rows rows("any", x.shape(), axes, keepdims);
  return rows.length() == 0 ? zeros(rows.result, DType::boolean, x.device())
                            : extreme(Reduction::max, astype(x, DType::boolean), rows);
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  const Rows rows("all", x.shape(), axes, keepdims);
  return rows.length() == 0 ? ones(rows.result, DType::boolean, x.device())
                            : extreme(Reduction::min, astype(x, DType::boolean), rows);
}

Tensor argmax(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(Reduction::argmax, as_comparable(x), {"argmax", x.shape(), axes, keepdims});
}
Tensor argmin(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(Reduction::argmin, as_comparable(x), {"argmin", x.shape(), axes, keepdims});
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  const Rows rows("mean", x.shape(), axes, keepdims);
  return narrow_like(sum_rows(widen(x), rows) / rows.length(), x);
}

Tensor var(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  return narrow_like(variance(x, {"var", x.shape(), axes, keepdims}, correction), x);
}

Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  return narrow_like(sqrt(variance(x, {"stddev", x.shape(), axes, keepdims}, correction)), x);
}

}  // namespace kiln
