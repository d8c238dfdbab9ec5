#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "kiln/runtime/buffer.hpp"

namespace kiln {
namespace runtime {
/// Makes `stream` wait for the work that other streams have on the block, which may be null.
void follow_users(Block* block, const Stream& stream);
}  // namespace runtime

/// A growable array on a device. Its changes are queued on its stream, after all work on its
/// elements. Growing past the capacity ends its spans; if that fails, nothing has changed.
template <Storable T>
class Vector {
 public:
  explicit Vector(Placement placement = {})
      : placement_(std::move(placement)), storage_(0, uninitialized, placement_) {}
  explicit Vector(std::size_t size, Placement placement = {}) : Vector(std::move(placement)) {
    resize(size);
  }
  Vector(std::size_t size, const T& value, Placement placement = {})
      : Vector(std::move(placement)) {
    resize(size, value);
  }
  Vector(std::size_t size, Uninitialized tag, Placement placement = {})
      : Vector(std::move(placement)) {
    resize(size, tag);
  }
  explicit Vector(std::span<const T> values, Placement placement = {})
      : Vector(std::move(placement)) {
    append(values);
  }

  Vector(Vector&& other) noexcept
      : placement_(other.placement_),
        storage_(std::move(other.storage_)),
        size_(std::exchange(other.size_, 0)) {}
  Vector& operator=(Vector&& other) noexcept {
    placement_ = other.placement_;
    storage_ = std::move(other.storage_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  ~Vector() = default;

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::size_t capacity() const { return storage_.size(); }
  const Stream& stream() const { return placement_.stream; }
  Device device() const { return stream().device(); }

  Span<T> span() { return storage_.span().first(size_); }
  Span<const T> span() const { return storage_.span().first(size_); }
  /// Waits for all work that is queued on the elements, and reads them.
  std::vector<T> to_vector() const { return runtime::to_vector(span()); }

  void reserve(std::size_t count) {
    if (count > capacity()) storage_ = moved_to(count);
  }
  void shrink_to_fit() {
    if (size_ < capacity()) storage_ = moved_to(size_);
  }
  void clear() { size_ = 0; }

  /// New elements have all bytes zero.
  void resize(std::size_t size) {
    const std::byte zero{};
    resize_with(size, [&](Span<T> added) { runtime::fill(added.region(), &zero, 1, &stream()); });
  }
  void resize(std::size_t size, const T& value) {
    resize_with(size, [&](Span<T> added) { kiln::fill(added, value, stream()); });
  }
  void resize(std::size_t size, Uninitialized /*tag*/) {
    resize_with(size, [](Span<T>) {});
  }

  /// Each call is a copy to the device: `append` many at once where you can.
  void push_back(const T& value) { append(std::span(&value, 1)); }
  void append(std::span<const T> values) {
    resize_with(size_ + values.size(), [&](Span<T> added) { kiln::copy(values, added, stream()); });
  }
  /// `values` may be on any device, and may be this vector's own.
  void append(Span<const T> values) {
    runtime::follow_users(values.region().block, stream());
    resize_with(size_ + values.size(), [&](Span<T> added) { kiln::copy(values, added, stream()); });
  }

 private:
  Buffer<T> moved_to(std::size_t count) const {
    Buffer<T> storage(count, uninitialized, placement_);
    runtime::follow_users(span().region().block, stream());
    kiln::copy(span(), storage.span().first(size_), stream());
    runtime::publish(storage.span().region().block);
    return storage;
  }

  template <class Initialize>
  void resize_with(std::size_t size, Initialize initialize) {
    const auto extend = [&](Buffer<T>& storage) {
      runtime::Block* block = storage.span().region().block;
      runtime::follow_users(block, stream());
      initialize(storage.span().subspan(size_, size - size_));
      runtime::publish(block);
    };
    if (size > capacity()) {
      Buffer<T> larger = moved_to(std::max(size, 2 * size_));
      extend(larger);
      storage_ = std::move(larger);
    } else if (size > size_) {
      extend(storage_);
    }
    size_ = size;
  }

  Placement placement_;
  Buffer<T> storage_;
  std::size_t size_ = 0;
};

}  // namespace kiln
