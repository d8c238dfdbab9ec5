#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/runtime/span.hpp"

namespace kiln {

/// What device memory can hold.
template <class T>
concept Storable = std::is_trivially_copyable_v<T> && alignof(T) <= memory_alignment;

/// Asks a container to leave new elements as they happen to be.
inline constexpr struct Uninitialized {
} uninitialized;

namespace runtime {

Allocation allocate(std::size_t count, std::size_t element_bytes, const Placement& placement);
/// Other streams that use the block wait for what its own has been given so far.
void publish(Block* block);

template <class T>
std::vector<std::remove_const_t<T>> to_vector(Span<T> span) {
  using Value = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Value, bool>) {
    const std::vector<unsigned char> bytes = to_vector(Span<unsigned char>(span.region()));
    return {bytes.begin(), bytes.end()};
  } else {
    std::vector<Value> values(span.size());
    kiln::copy(span, std::span<Value>(values));
    return values;
  }
}

}  // namespace runtime

/// A fixed number of `T` on a device. Any stream may use it once it is constructed, and its memory
/// is reused only after every stream that used it has got that far.
template <Storable T>
class Buffer {
 public:
  Buffer(std::size_t size, Uninitialized /*tag*/, const Placement& placement = {})
      : Buffer(runtime::allocate(size, sizeof(T), placement), 0, size, placement.stream) {}

  /// `size` elements, all bytes zero.
  explicit Buffer(std::size_t size, const Placement& placement = {})
      : Buffer(size, uninitialized, placement) {
    const std::byte zero{};
    runtime::fill(region(), &zero, 1, &stream_);
    runtime::publish(allocation_.block());
  }

  Buffer(std::size_t size, const T& value, const Placement& placement = {})
      : Buffer(size, uninitialized, placement) {
    runtime::fill(region(), &value, sizeof value, &stream_);
    runtime::publish(allocation_.block());
  }

  explicit Buffer(std::span<const T> values, const Placement& placement = {})
      : Buffer(values.size(), uninitialized, placement) {
    runtime::upload(values.data(), values.size_bytes(), region(), &stream_);
    runtime::publish(allocation_.block());
  }

  Buffer(runtime::Allocation allocation, std::size_t byte_offset, std::size_t size, Stream stream)
      : allocation_(std::move(allocation)),
        offset_(byte_offset),
        size_(size),
        stream_(std::move(stream)) {}

  // A buffer that was moved from is empty, and keeps its stream.
  Buffer(Buffer&& other) noexcept
      : Buffer(std::move(other.allocation_), other.offset_, std::exchange(other.size_, 0),
               other.stream_) {}
  Buffer& operator=(Buffer&& other) noexcept {
    allocation_ = std::move(other.allocation_);
    offset_ = other.offset_;
    size_ = std::exchange(other.size_, 0);
    stream_ = other.stream_;
    return *this;
  }
  ~Buffer() = default;

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  /// The stream that made it.
  const Stream& stream() const { return stream_; }
  Device device() const { return stream_.device(); }

  Span<T> span() { return Span<T>(region()); }
  Span<const T> span() const { return Span<const T>(region()); }

  /// Waits for all work that is queued on the elements, and reads them.
  std::vector<std::remove_const_t<T>> to_vector() const { return runtime::to_vector(span()); }

 private:
  runtime::Region region() const { return {allocation_.block(), offset_, size_ * sizeof(T)}; }

  runtime::Allocation allocation_;
  std::size_t offset_;
  std::size_t size_;
  Stream stream_;
};

/// One `T` on a device.
template <Storable T>
class Box {
 public:
  explicit Box(const T& value = T(), const Placement& placement = {})
      : buffer_(std::span(&value, 1), placement) {}
  explicit Box(Uninitialized tag, const Placement& placement = {}) : buffer_(1, tag, placement) {}

  // Both come after all work that is queued on the value, and wait.
  T get() const {
    T value{};
    kiln::copy(span(), std::span(&value, 1));
    return value;
  }
  void set(const T& value) { kiln::copy(std::span(&value, 1), span()); }

  const Stream& stream() const { return buffer_.stream(); }
  Device device() const { return buffer_.device(); }
  Span<T> span() { return buffer_.span(); }
  Span<const T> span() const { return buffer_.span(); }

 private:
  Buffer<T> buffer_;
};

}  // namespace kiln
