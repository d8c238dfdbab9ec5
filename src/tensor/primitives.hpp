#pragma once

#include <initializer_list>
#include <span>

#include "core/fail.hpp"
#include "graph/graph.hpp"
#include "kiln/tensor/tensor.hpp"

// What operations share: checks on their arguments, and the step from tensors to graph nodes.
// Nothing here takes part in differentiation.
namespace kiln {

/// Throws unless no size is negative and the bytes can be counted.
void check_shape(const char* operation, const Shape& shape);
Shape broadcast_shapes(const char* operation, const Shape& a, const Shape& b);
void check_same_device(const char* operation, const Tensor& a, const Tensor& b);
void check_integer(const char* operation, const char* what, const Tensor& indices);
int resolve_axis(const char* operation, int axis, int rank);

graph::Strides row_major_strides(const Shape& shape);
/// Whether the elements are adjacent and in order, wherever they start.
bool is_row_major(const graph::View& view);
/// Whether it is all of its node, in order.
bool is_whole(const graph::View& view);

Shape with_size(Shape shape, int axis, std::int64_t size);

/// A new node over `domain`, seen as a row-major tensor of `shape`. It is stored at once if empty.
Tensor make_tensor(Device device, const graph::Operation& operation, const Shape& domain,
                   const Shape& shape, std::span<const graph::Input> inputs);

/// `function` of inputs that broadcast to `shape`.
Tensor map(Device device, const kernels::Function& function, DType type, const Shape& shape,
           std::initializer_list<graph::Input> inputs);

inline graph::Input input(const Tensor& x) { return {&x.view()}; }
inline graph::Input input(Scalar value, DType type) { return {nullptr, type, value.bits_as(type)}; }

using kernels::identity_function;

/// `x` itself if it is row-major and of `type`, and otherwise a copy that is.
Tensor row_major_as(const Tensor& x, DType type);

/// Each element's row-major position, as i64.
Tensor positions(Device device, const Shape& shape);

constexpr bool is_wide(DType type) { return type == DType::f32 || type == DType::f64; }
/// `x` as f32 if its type is not f32 or f64.
Tensor widen(const Tensor& x);
/// `type` if it is floating, and otherwise f32.
inline DType floating_type(DType type) { return is_floating(type) ? type : DType::f32; }

}  // namespace kiln
