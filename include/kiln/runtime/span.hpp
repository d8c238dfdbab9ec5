#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>

#include "kiln/runtime/memory.hpp"

namespace kiln {
namespace runtime {

/// Bytes of a block: what a `Span` is without its type.
struct Region {
  Block* block = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

void check_subspan(std::size_t first, std::size_t count, std::size_t size);

// Without a stream, these come after all work on their regions, and wait.
void fill(Region to, const void* value, std::size_t value_bytes, const Stream* stream);
void upload(const void* from, std::size_t bytes, Region to, const Stream* stream);
void download(Region from, void* to, std::size_t bytes, const Stream* stream);
void copy(Region from, Region to, const Stream* stream);

void prefetch(Region region, bool to_host, const Stream& stream);
void* host_pointer(Region region, bool may_write);
/// The current stream of the region's device.
const Stream& stream_for(Region region);

}  // namespace runtime

/// Elements of a container, which must outlive the span. The host cannot dereference it.
template <class T>
class Span {
 public:
  using element_type = T;

  Span() = default;
  explicit Span(runtime::Region region) : region_(region) {}
  template <class Mutable>
    requires std::is_same_v<const Mutable, T>
  Span(const Span<Mutable>& other) : region_(other.region()) {}

  std::size_t size() const { return region_.bytes / sizeof(T); }
  std::size_t size_bytes() const { return region_.bytes; }
  bool empty() const { return region_.bytes == 0; }

  Span subspan(std::size_t first, std::size_t count) const {
    runtime::check_subspan(first, count, size());
    return Span({region_.block, region_.offset + first * sizeof(T), count * sizeof(T)});
  }
  /// From `first` to the end.
  Span subspan(std::size_t first) const {
    return subspan(first, first < size() ? size() - first : 0);
  }
  Span first(std::size_t count) const { return subspan(0, count); }
  Span last(std::size_t count) const { return subspan(count < size() ? size() - count : 0, count); }

  /// Pinned or unified elements as the host sees them. Waits for all work that is queued on them.
  std::span<T> on_host() const {
    return {static_cast<T*>(runtime::host_pointer(region_, !std::is_const_v<T>)), size()};
  }

  runtime::Region region() const { return region_; }

 private:
  runtime::Region region_;
};

// With a stream, these are queued on it. Without one, they come after all work on their spans, on
// whichever streams, and have finished when they return.

/// Host to device. `from` may be reused as soon as the call returns.
template <class T>
void copy(std::span<const std::type_identity_t<T>> from, Span<T> to, const Stream& stream) {
  runtime::upload(from.data(), from.size_bytes(), to.region(), &stream);
}
template <class T>
void copy(std::span<const std::type_identity_t<T>> from, Span<T> to) {
  runtime::upload(from.data(), from.size_bytes(), to.region(), nullptr);
}

/// Device to host. Waits for the stream.
template <class T>
void copy(Span<T> from, std::span<std::remove_const_t<T>> to, const Stream& stream) {
  runtime::download(from.region(), to.data(), to.size_bytes(), &stream);
}
template <class T>
void copy(Span<T> from, std::span<std::remove_const_t<T>> to) {
  runtime::download(from.region(), to.data(), to.size_bytes(), nullptr);
}

/// Between spans of any kind, on any devices, that do not overlap. The stream is of one of those
/// devices. Between two devices, unless both are CUDA's, the host does the copy and so waits.
template <class T>
void copy(Span<const T> from, Span<T> to, const Stream& stream) {
  runtime::copy(from.region(), to.region(), &stream);
}
// Apart from the one above, so that it beats `std::copy` for elements from namespace `std`.
template <class T>
void copy(Span<T> from, Span<T> to, const Stream& stream) {
  copy(Span<const T>(from), to, stream);
}
template <class From, class T>
  requires std::is_same_v<std::remove_const_t<From>, T>
void copy(Span<From> from, Span<T> to) {
  runtime::copy(from.region(), to.region(), nullptr);
}

template <class T>
  requires(!std::is_const_v<T>)
void fill(Span<T> to, const std::type_identity_t<T>& value, const Stream& stream) {
  runtime::fill(to.region(), &value, sizeof value, &stream);
}
template <class T>
  requires(!std::is_const_v<T>)
void fill(Span<T> to, const std::type_identity_t<T>& value) {
  runtime::fill(to.region(), &value, sizeof value, nullptr);
}

/// Starts to move unified memory to the stream's device: by default, the current stream of its own.
template <class T>
void prefetch(Span<T> span, const std::optional<Stream>& stream = std::nullopt) {
  runtime::prefetch(span.region(), false, stream.value_or(runtime::stream_for(span.region())));
}
template <class T>
void prefetch_to_host(Span<T> span, const std::optional<Stream>& stream = std::nullopt) {
  runtime::prefetch(span.region(), true, stream.value_or(runtime::stream_for(span.region())));
}

}  // namespace kiln
