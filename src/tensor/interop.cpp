#include "kiln/tensor/interop.hpp"

#include "runtime/device_context.hpp"
#include "tensor/primitives.hpp"

namespace kiln {

Tensor detail::share(runtime::Region region, DType type, const Shape& shape) {
  check_shape("as_tensor", shape);
  if (std::cmp_not_equal(region.bytes / size_of(type), shape.count()))
    fail("as_tensor: {} elements do not fill the shape {}", region.bytes / size_of(type), shape);
  const Device device = region.block != nullptr ? Device(region.block->device) : default_device();
  if (region.bytes == 0) return make_tensor(device, {graph::Kind::stored, type}, shape, shape, {});
  if (region.block->kind == MemoryKind::pinned && !device.context().driver->has_pointers())
    fail("as_tensor: OpenCL's kernels cannot reach pinned memory; copy it to the device");
  graph::View view = graph::share(region, type);
  view.shape = shape;
  view.strides = row_major_strides(shape);
  return Tensor(std::move(view));
}

runtime::Allocation detail::stored_memory(const Tensor& x, DType type, std::size_t& byte_offset) {
  if (x.dtype() != type)
    fail("as_buffer: the tensor is {}, not {}; convert it with astype", x.dtype(), type);
  const Tensor values = row_major_as(x, type);
  const runtime::Region region =
      graph::stored_region(*values.view().node.get(), values.view().offset, x.size());
  byte_offset = region.offset;
  return runtime::Allocation::share(region.block);
}

void detail::eval_into(const Tensor& x, runtime::Region region, DType type) {
  if (std::cmp_not_equal(region.bytes / size_of(type), x.size())) {
    fail("eval_into: the tensor has shape {}, and the span {} elements; take a subspan", x.shape(),
         region.bytes / size_of(type));
  }
  if (region.bytes == 0) return;
  const Device device(region.block->device);
  if (device != x.device())
    fail("eval_into: the tensor is on {}, and the span on {}; move the tensor with to()",
         x.device().id(), device.id());
  const Tensor result = map(device, identity_function, type, x.shape(), {input(x)});
  graph::evaluate_into(*result.view().node.get(), region);
}

}  // namespace kiln
