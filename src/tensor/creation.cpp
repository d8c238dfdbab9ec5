#include "kiln/tensor/creation.hpp"

#include <algorithm>
#include <cmath>

#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/views.hpp"
#include "tensor/primitives.hpp"

namespace kiln {

Tensor detail::upload(const void* values, std::size_t count, DType type, const Shape& shape,
                      Device device) {
  check_shape("asarray", shape);
  if (std::cmp_not_equal(count, shape.count()))
    fail("asarray: {} values, but the shape {} holds {}", count, shape, shape.count());
  return Tensor(
      {graph::upload(device, type, shape.count(), values), shape, row_major_strides(shape)});
}

Tensor full(const Shape& shape, Scalar value, DType type, Device device) {
  check_shape("full", shape);
  return map(device, identity_function, type, shape, {input(value, type)});
}

Tensor zeros(const Shape& shape, DType type, Device device) { return full(shape, 0, type, device); }
Tensor ones(const Shape& shape, DType type, Device device) { return full(shape, 1, type, device); }
Tensor full_like(const Tensor& x, Scalar value) {
  return full(x.shape(), value, x.dtype(), x.device());
}
Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor arange(Scalar start, Scalar stop, Scalar step, Device device) {
  const double steps = std::ceil((stop.to_double() - start.to_double()) / step.to_double());
  if (!(std::abs(steps) < 0x1p60))
    fail("arange: from {} to {} in steps of {} does not end", start.str(), stop.str(), step.str());
  if (is_floating(start.type()) || is_floating(stop.type()) || is_floating(step.type())) {
    static constexpr kernels::Function progression{
        "arange", kernels::Cost::cheap, [](const kernels::Operands& x) {
          return lang::fma(lang::cast(x[0], x[1].type()), x[1], x[2]);
        }};
    const Tensor index = positions(device, std::max<std::int64_t>(std::llround(steps), 0));
    const DType exact = device.info().has_f64 ? DType::f64 : DType::f32;
    return map(device, progression, DType::f32, index.shape(),
               {input(index), input(step, exact), input(start, exact)});
  }
  // In integers, as a double cannot count past 2^53.
  __extension__ using Wide = __int128;
  const auto exact = [](Scalar value) {
    return Wide{static_cast<std::int64_t>(value.bits_as(DType::i64))};
  };
  const Wide count =
      (exact(stop) - exact(start) + exact(step) - (exact(step) > 0 ? 1 : -1)) / exact(step);
  return positions(device, static_cast<std::int64_t>(std::max<Wide>(count, 0))) * step + start;
}

Tensor arange(Scalar stop, Device device) { return arange(0, stop, 1, device); }

Tensor eye(std::int64_t size, DType type, Device device) {
  check_shape("eye", {size, size});
  const Tensor index = positions(device, size);
  return astype(expand_dims(index, 1) == index, type);
}

}  // namespace kiln
