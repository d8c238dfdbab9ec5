#include <dlpack/dlpack.h>

#include <algorithm>
#include <memory>

#include "kiln/runtime/interop.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/interop.hpp"
#include "runtime/device_context.hpp"
#include "tensor/primitives.hpp"

namespace kiln {
namespace {

using ir::Language;

/// `kDLBool`, which headers before DLPack 0.8 lack.
constexpr std::uint8_t bool_code = 6;

DLDataType describe(DType type) {
  std::uint8_t code = is_signed_integer(type) ? kDLInt : kDLUInt;
  if (is_floating(type)) code = type == DType::bf16 ? kDLBfloat : kDLFloat;
  return {type == DType::boolean ? bool_code : code, static_cast<std::uint8_t>(8 * size_of(type)),
          1};
}

DType dtype_from(DLDataType given) {
  for (int i = 0; i <= static_cast<int>(DType::f64); ++i) {
    const DLDataType known = describe(static_cast<DType>(i));
    if (given.code == known.code && given.bits == known.bits && given.lanes == 1)
      return static_cast<DType>(i);
  }
  fail("from_dlpack: Kiln has no dtype with code {}, {} bits and {} lanes", given.code, given.bits,
       given.lanes);
}

DLDevice describe(Device device) {
  const Language language = device.context().target.language;
  if (language == Language::llvm) return {kDLCPU, 0};
  return {language == Language::cuda ? kDLCUDA : kDLOpenCL,
          std::stoi(device.id().substr(device.id().find(':') + 1))};
}

/// The stream that the other library uses, if it named none.
Stream implied_stream(Device device) {
  return device.context().target.language == Language::cuda ? adopt_cuda_stream(nullptr, device)
                                                            : current_stream(device);
}

Stream producer_stream(DLDevice given, const std::optional<Stream>& producer) {
  if (given.device_type == kDLCUDAHost) given = {kDLCPU, 0};
  if (given.device_type == kDLCUDAManaged) given.device_type = kDLCUDA;
  if (given.device_type != kDLCPU && given.device_type != kDLCUDA && given.device_type != kDLOpenCL)
    fail("from_dlpack: Kiln has no back end for DLPack's device type {}",
         static_cast<int>(given.device_type));
  if (!producer) {
    if (given.device_type == kDLOpenCL)
      fail("from_dlpack: OpenCL memory needs a stream of its context");
    return implied_stream(
        Device(given.device_type == kDLCPU ? "cpu" : fmt::format("cuda:{}", given.device_id)));
  }
  const DLDevice named = describe(producer->device());
  if (named.device_type != given.device_type ||
      (named.device_type == kDLCUDA && named.device_id != given.device_id))
    fail("from_dlpack: the memory is not on the stream's device, {}", producer->device().id());
  return *producer;
}

struct Export {
  DLManagedTensor managed{};
  Shape shape;
  graph::Strides strides{};
  /// Outlives the memory, so that the consumer's work up to the deleter counts as a use.
  Stream consumer;
  runtime::Allocation memory;
};

/// Other libraries refuse negative strides, and would write to a broadcast element many times.
bool moves_forward(const graph::View& view) {
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] <= 0) return false;
  }
  return true;
}

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& x, const std::optional<Stream>& consumer) {
  const Device device = x.device();
  const Tensor values = moves_forward(x.view()) ? x : row_major_as(x, x.dtype());
  const graph::View& view = values.view();
  auto exported = std::make_unique<Export>(
      Export{{}, view.shape, view.strides, consumer ? *consumer : implied_stream(device)});
  const runtime::Region first =
      graph::stored_region(*view.node.get(), view.offset, std::min<std::int64_t>(x.size(), 1));
  if (first.block != nullptr) graph::share_for_writing(*first.block);
  exported->memory = runtime::Allocation::share(first.block);
  const bool is_opencl = !device.context().driver->has_pointers();
  const runtime::NativeMemory native =
      runtime::hand_out(first, true, exported->consumer, is_opencl);
  if (is_opencl && !consumer) exported->consumer.synchronize();

  DLManagedTensor& managed = exported->managed;
  managed.dl_tensor = {native.handle,
                       describe(device),
                       x.ndim(),
                       describe(x.dtype()),
                       const_cast<std::int64_t*>(exported->shape.begin()),
                       exported->strides.data(),
                       native.offset};
  managed.manager_ctx = exported.release();
  managed.deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); };
  return &managed;
}

Tensor from_dlpack(DLManagedTensor* managed, const std::optional<Stream>& producer) {
  if (managed == nullptr) fail("from_dlpack: the tensor is null");
  const DLTensor& given = managed->dl_tensor;
  const DType type = dtype_from(given.dtype);
  if (given.ndim < 0 || given.ndim > max_rank)
    fail("from_dlpack: the tensor has {} axes, and Kiln allows up to {}", given.ndim, max_rank);
  if (given.ndim > 0 && given.shape == nullptr)
    fail("from_dlpack: the tensor has {} axes, and its shape is null", given.ndim);
  const Shape shape(std::vector(given.shape, given.shape + given.ndim));
  check_shape("from_dlpack", shape);
  const Stream stream = producer_stream(given.device, producer);
  const auto release = [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  if (shape.count() == 0) {
    Tensor empty = zeros(shape, type, stream.device());
    release();
    return empty;
  }

  graph::Strides strides = row_major_strides(shape);
  if (given.strides != nullptr) std::copy_n(given.strides, given.ndim, strides.begin());
  // The elements before the first, and in all.
  std::int64_t before = 0;
  std::int64_t extent = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    constexpr std::int64_t farthest = std::int64_t{1} << 56;
    // The stride of such an axis means nothing, and could overflow in a later view.
    if (shape[axis] == 1) strides[axis] = 0;
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) || reach > farthest ||
        reach < -farthest)
      fail("from_dlpack: the stride {} reaches past any memory", strides[axis]);
    before += std::max<std::int64_t>(-reach, 0);
    extent += std::abs(reach);
  }
  const std::size_t element_bytes = size_of(type);
  const bool is_opencl = given.device.device_type == kDLOpenCL;
  const std::size_t start = given.byte_offset - before * element_bytes;
  const runtime::NativeMemory native =
      is_opencl || given.data == nullptr ? runtime::NativeMemory{given.data, start}
                                         : runtime::NativeMemory{std::bit_cast<void*>(
                                               std::bit_cast<std::uintptr_t>(given.data) + start)};
  const runtime::Allocation memory =
      runtime::adopt(native, extent, element_bytes, element_bytes, stream, is_opencl, release);
  graph::View view = graph::share({memory.block(), 0, extent * element_bytes}, type);
  view.shape = shape;
  view.strides = strides;
  view.offset += before;
  return Tensor(std::move(view));
}

}  // namespace kiln
