#pragma once

#include <cstddef>
#include <memory_resource>
#include <type_traits>
#include <vector>

#include "kiln/runtime/span.hpp"

namespace kiln {
namespace runtime {

/// Memory that its user names by a pointer, and no `Allocation`.
void* lend(std::size_t count, std::size_t element_bytes, std::size_t alignment,
           const Stream& stream, MemoryKind kind);
void take_back(const void* pointer, Device device, MemoryKind kind) noexcept;
Region find_lent(const void* pointer, std::size_t count, std::size_t element_bytes, Device device,
                 MemoryKind kind);

}  // namespace runtime

/// A standard allocator over a device's pool. Use it through the aliases below.
template <class T, MemoryKind kind>
class PoolAllocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  template <class Other>
  struct rebind {  // NOLINT(readability-identifier-naming): the standard's name
    using other = PoolAllocator<Other, kind>;
  };

  PoolAllocator() : stream_(current_stream()) {}
  explicit PoolAllocator(Device device) : stream_(current_stream(device)) {}
  explicit PoolAllocator(Stream stream) : stream_(std::move(stream)) {}
  template <class Other>
  PoolAllocator(const PoolAllocator<Other, kind>& other) noexcept : stream_(other.stream()) {}
  // No moves, since an allocator that was moved from must still work.
  PoolAllocator(const PoolAllocator&) = default;
  PoolAllocator& operator=(const PoolAllocator&) = default;
  ~PoolAllocator() = default;

  [[nodiscard]] T* allocate(std::size_t count) {
    return static_cast<T*>(runtime::lend(count, sizeof(T), alignof(T), stream_, kind));
  }
  void deallocate(T* pointer, std::size_t /*count*/) noexcept {
    runtime::take_back(pointer, stream_.device(), kind);
  }

  /// The host cannot construct in device memory, so a `std::vector` over it does not compile.
  template <class Object, class... Arguments>
    requires(kind == MemoryKind::device)
  void construct(Object* /*place*/, Arguments&&... /*arguments*/) {
    static_assert(sizeof(Object) == 0, "DeviceAllocator gives raw storage; use kiln::Vector");
  }

  /// `count` elements from anywhere in memory that an equal allocator gave, for copies and kernels.
  template <class Element>
    requires std::is_same_v<std::remove_const_t<Element>, T>
  Span<Element> span(Element* pointer, std::size_t count) const {
    return Span<Element>(runtime::find_lent(pointer, count, sizeof(T), stream_.device(), kind));
  }

  const Stream& stream() const { return stream_; }

  template <class Other>
  bool operator==(const PoolAllocator<Other, kind>& other) const {
    return stream_.device() == other.stream().device();
  }

 private:
  Stream stream_;
};

/// Raw device storage, allocated and freed in the order of the allocator's stream. On OpenCL, which
/// has no pointers, the result means something only to `span` and `deallocate`.
template <class T>
using DeviceAllocator = PoolAllocator<T, MemoryKind::device>;
/// The host can use these two's memory at once.
template <class T>
using PinnedAllocator = PoolAllocator<T, MemoryKind::pinned>;
template <class T>
using UnifiedAllocator = PoolAllocator<T, MemoryKind::unified>;

template <class T, MemoryKind kind>
Span<T> span_of(std::vector<T, PoolAllocator<T, kind>>& values) {
  return values.get_allocator().span(values.data(), values.size());
}
template <class T, MemoryKind kind>
Span<const T> span_of(const std::vector<T, PoolAllocator<T, kind>>& values) {
  return values.get_allocator().span(values.data(), values.size());
}

/// These live until exit. `PinnedAllocator::span` and `UnifiedAllocator::span` know their memory.
std::pmr::memory_resource* pinned_resource(Device device = default_device());
std::pmr::memory_resource* unified_resource(Device device = default_device());

}  // namespace kiln
