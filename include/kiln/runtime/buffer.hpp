#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/runtime/memory.hpp"
#include "kiln/runtime/stream.hpp"

namespace kiln {

namespace runtime {

/// Bytes of a block: what a `Span` is without its type.
struct Region {
  Block* block = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

Allocation allocate(std::size_t count, std::size_t element_bytes, const Stream& stream);
void check_subspan(std::size_t first, std::size_t count, std::size_t size);
void zero(Region to, const Stream& stream);
void upload(const void* from, std::size_t bytes, Region to, const Stream& stream);
void download(Region from, void* to, std::size_t bytes, const Stream& stream);
void copy(Region from, Region to, const Stream& stream);

}  // namespace runtime

/// Elements of a `Buffer`, which must outlive the span. The host cannot dereference it.
template <class T>
class Span {
 public:
  Span() = default;
  explicit Span(runtime::Region region) : region_(region) {}
  operator Span<const T>() const
    requires(!std::is_const_v<T>)
  {
    return Span<const T>(region_);
  }

  std::size_t size() const { return region_.bytes / sizeof(T); }
  Span subspan(std::size_t first, std::size_t count) const {
    runtime::check_subspan(first, count, size());
    return Span({region_.block, region_.offset + first * sizeof(T), count * sizeof(T)});
  }
  runtime::Region region() const { return region_; }

 private:
  runtime::Region region_;
};

/// Host to device. `from` may be reused as soon as the call returns.
template <class T>
void copy(std::span<const std::type_identity_t<T>> from, Span<T> to, const Stream& stream) {
  runtime::upload(from.data(), from.size_bytes(), to.region(), stream);
}

/// Device to host. Waits for the stream.
template <class T>
void copy(Span<T> from, std::span<std::remove_const_t<T>> to, const Stream& stream) {
  runtime::download(from.region(), to.data(), to.size_bytes(), stream);
}

/// Within one device, between spans that do not overlap.
template <class T>
void copy(Span<const T> from, Span<T> to, const Stream& stream) {
  runtime::copy(from.region(), to.region(), stream);
}

template <class T>
void copy(Span<T> from, Span<T> to, const Stream& stream) {
  copy(Span<const T>(from), to, stream);
}

/// A fixed number of `T` on a device. It is ready in the order of the stream that made it, and its
/// memory is reused only after every stream that used it has got that far.
template <class T>
  requires std::is_trivially_copyable_v<T>
class Buffer {
 public:
  /// `size` elements, all bytes zero.
  explicit Buffer(std::size_t size, const Stream& stream = Stream::default_for(default_device()))
      : allocation_(runtime::allocate(size, sizeof(T), stream)), size_(size), stream_(stream) {
    runtime::zero(span().region(), stream);
  }
  explicit Buffer(std::span<const T> values,
                  const Stream& stream = Stream::default_for(default_device()))
      : allocation_(runtime::allocate(values.size(), sizeof(T), stream)),
        size_(values.size()),
        stream_(stream) {
    copy(values, span(), stream);
  }

  std::size_t size() const { return allocation_.block() != nullptr ? size_ : 0; }
  Device device() const { return stream_.device(); }
  Span<T> span() { return Span<T>(region()); }
  Span<const T> span() const { return Span<const T>(region()); }

  /// Reads the elements on the stream that made the buffer, and waits.
  std::vector<T> to_vector() const {
    std::vector<T> values(size());
    if (!values.empty()) copy(span(), std::span<T>(values), stream_);
    return values;
  }

 private:
  runtime::Region region() const { return {allocation_.block(), 0, size() * sizeof(T)}; }

  runtime::Allocation allocation_;
  std::size_t size_;
  Stream stream_;
};

}  // namespace kiln
