#pragma once

#include <optional>
#include <type_traits>

#include "kiln/runtime/buffer.hpp"
#include "kiln/tensor/tensor.hpp"

struct DLManagedTensor;

// Tensors that share memory with containers and with other libraries. Shared memory is never reused
// in place, and before Kiln writes to it, or hands it out for writing, the pending operations that
// read it are queued.
namespace kiln {
namespace detail {

Tensor share(runtime::Region region, DType type, const Shape& shape);
runtime::Allocation stored_memory(const Tensor& x, DType type, std::size_t& byte_offset);
void eval_into(const Tensor& x, runtime::Region region, DType type);

}  // namespace detail

/// A row-major tensor on the elements of `span`, without a copy. It keeps their memory alive, and
/// sees later writes to it.
template <class T>
  requires Element<std::remove_const_t<T>>
Tensor as_tensor(Span<T> span, const Shape& shape) {
  return detail::share(span.region(), dtype_of<std::remove_const_t<T>>, shape);
}

/// Evaluates `x`, whose dtype is `T`'s, and shares its elements for reading, in row-major order.
/// They are copied only if they lie in another order.
template <Element T>
Buffer<const T> as_buffer(const Tensor& x) {
  std::size_t offset = 0;
  runtime::Allocation memory = detail::stored_memory(x, dtype_of<T>, offset);
  return {std::move(memory), offset, static_cast<std::size_t>(x.size()),
          current_stream(x.device())};
}

/// Queues `x`, converted to `T`, on the current stream, with its last kernel writing straight to
/// `to`.
template <Element T>
void eval_into(const Tensor& x, Span<T> to) {
  detail::eval_into(x, to.region(), dtype_of<T>);
}

// Without a stream, the other library is taken to use CUDA's legacy default stream, as DLPack
// specifies. On other devices the host waits instead.

/// Evaluates `x`, and shares it for use on `consumer`. The receiver calls the deleter.
DLManagedTensor* to_dlpack(const Tensor& x, const std::optional<Stream>& consumer = std::nullopt);

/// Takes over `managed`, whose elements are ready in the order of `producer`. If this throws, the
/// caller still owns it. OpenCL memory needs a stream, which names its context.
Tensor from_dlpack(DLManagedTensor* managed, const std::optional<Stream>& producer = std::nullopt);

}  // namespace kiln
