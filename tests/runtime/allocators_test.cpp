#include <algorithm>
#include <bit>
#include <list>
#include <numeric>

#include "support/checks.hpp"
#include "support/resources.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Ints = std::vector<int>;

bool is_aligned(const void* pointer, std::size_t alignment) {
  return std::bit_cast<std::uintptr_t>(pointer) % alignment == 0;
}

template <class Kind>
class HostMemory : public TwoStreams {
 protected:
  static constexpr MemoryKind kind = Kind::value;

  void SetUp() override {
    if (kind == MemoryKind::unified && !default_device().info().has_unified_memory)
      GTEST_SKIP() << "the device has no unified memory";
    TwoStreams::SetUp();
  }

  static std::size_t in_use() { return memory_stats(default_device(), kind).in_use; }
  static std::pmr::memory_resource* resource() {
    return kind == MemoryKind::pinned ? pinned_resource() : unified_resource();
  }
};

struct Pinned : std::integral_constant<MemoryKind, MemoryKind::pinned> {};
struct Unified : std::integral_constant<MemoryKind, MemoryKind::unified> {};
using Kinds = testing::Types<Pinned, Unified>;
TYPED_TEST_SUITE(HostMemory, Kinds, );

TYPED_TEST(HostMemory, IsSeenByBothSides) {
  Buffer<int> buffer(4, 1, TypeParam::value);
  buffer.span().subspan(1, 2).on_host()[1] = 5;
  Buffer<int> on_device(4);
  copy(buffer.span(), on_device.span());
  EXPECT_EQ(on_device.to_vector(), (Ints{1, 1, 5, 1}));
  EXPECT_TRUE(buffer.span().first(0).on_host().empty());
}

TYPED_TEST(HostMemory, IsReachedOnlyAfterQueuedWork) {
  Buffer<int> buffer(4, TypeParam::value);
  this->settle();
  Stall stall(this->first);
  fill(buffer.span(), 7, this->first);
  EXPECT_TRUE(stall.holds_back([&] { EXPECT_EQ(buffer.span().on_host()[3], 7); }));
}

TYPED_TEST(HostMemory, HasAPoolAndALimitOfItsOwn) {
  const std::size_t idle = this->in_use();
  const std::size_t on_device = memory_stats().in_use;
  const Buffer<std::byte> buffer(mebibyte, TypeParam::value);
  EXPECT_EQ(this->in_use(), idle + mebibyte);
  EXPECT_EQ(memory_stats().in_use, on_device);
  set_memory_limit(mebibyte, default_device(), TypeParam::value);
  EXPECT_TRUE(throws<OutOfMemory>([] { return Buffer<int>(mebibyte, TypeParam::value); },
                                  {TypeParam::value == MemoryKind::pinned ? "pinned" : "unified"}));
  EXPECT_EQ(Buffer<int>(mebibyte).size(), mebibyte);
  set_memory_limit(no_memory_limit, default_device(), TypeParam::value);
}

TYPED_TEST(HostMemory, HoldsStandardContainers) {
  using Allocator = PoolAllocator<int, TypeParam::value>;
  const std::size_t idle = this->in_use();
  {
    std::vector<int, Allocator> values;
    std::list<int, Allocator> list;
    for (int i = 0; i < 100; ++i) {
      values.push_back(i);
      list.push_front(i);
    }
    EXPECT_GT(this->in_use(), idle);
    EXPECT_TRUE(std::equal(values.begin(), values.end(), list.rbegin(), list.rend()));

    Buffer<int> on_device(values.size());
    copy(span_of(std::as_const(values)), on_device.span());
    EXPECT_TRUE(std::ranges::equal(on_device.to_vector(), values));
    fill(span_of(values).last(1), -1);
    EXPECT_EQ(values.back(), -1);

    const auto moved = std::move(values);
    values.assign(3, 1);  // NOLINT(bugprone-use-after-move)
    EXPECT_EQ(values.size() + moved.size(), 103U);
  }
  EXPECT_EQ(this->in_use(), idle);
}

TYPED_TEST(HostMemory, HoldsOverAlignedTypes) {
  struct alignas(4096) Page {
    int value;
  };
  const std::size_t idle = this->in_use();
  {
    std::list<std::vector<Page, PoolAllocator<Page, TypeParam::value>>> all;
    for (int count = 1; count < 5; ++count) {
      auto& pages = all.emplace_back(count, Page{count});
      ASSERT_TRUE(is_aligned(pages.data(), alignof(Page)));
      kiln::fill(span_of(pages).last(1), Page{-1});
      EXPECT_EQ(pages.back().value, -1);
    }
  }
  EXPECT_EQ(this->in_use(), idle);
}

TYPED_TEST(HostMemory, IsAlignedAsPromised) {
  std::list<Buffer<char>> all;
  for (int count = 1; count < 20; ++count) {
    Buffer<char>& buffer = all.emplace_back(count * 100, uninitialized, TypeParam::value);
    EXPECT_TRUE(is_aligned(buffer.span().on_host().data(), memory_alignment));
  }
}

TYPED_TEST(HostMemory, IsNotLentAgainWhileAStreamReadsIt) {
  using Values = std::vector<int, PoolAllocator<int, TypeParam::value>>;
  Buffer<int> result(100, this->first);
  // The second leaves the pool a spare block, so that it need not call the driver.
  auto values = std::make_unique<Values>(100, 1);
  { const Values spare(100); }
  this->settle();
  Stall stall(this->first);
  copy(span_of(*values), result.span(), this->first);
  values = nullptr;
  const Values next(100, 2);
  stall.release();
  EXPECT_EQ(result.to_vector(), Ints(100, 1));
}

TYPED_TEST(HostMemory, IsAPolymorphicResource) {
  std::pmr::memory_resource* resource = this->resource();
  EXPECT_TRUE(resource->is_equal(*this->resource()));
  EXPECT_FALSE(resource->is_equal(*std::pmr::new_delete_resource()));
  const std::size_t idle = this->in_use();
  {
    std::pmr::vector<int> values(10, 1, resource);
    fill(PoolAllocator<int, TypeParam::value>().span(values.data() + 8, 2), 2);
    EXPECT_EQ(std::accumulate(values.begin(), values.end(), 0), 12);
  }
  for (const std::size_t bytes : {0, 1, 5000}) {
    for (const std::size_t alignment : {1, 64, 256, 8192}) {
      void* memory = resource->allocate(bytes, alignment);
      EXPECT_TRUE(is_aligned(memory, alignment));
      resource->deallocate(memory, bytes, alignment);
    }
  }
  EXPECT_EQ(this->in_use(), idle);
}

TEST(UnifiedMemory, KeepsItsValuesWhenPrefetched) {
  if (!default_device().info().has_unified_memory)
    GTEST_SKIP() << "the device has no unified memory";
  Buffer<int> buffer(100'000, 1, MemoryKind::unified);
  buffer.span().on_host()[0] = 2;
  prefetch(buffer.span());
  fill(buffer.span().last(1), 3, current_stream());
  prefetch_to_host(buffer.span().subspan(1));
  const std::span<int> values = buffer.span().on_host();
  EXPECT_EQ(std::accumulate(values.begin(), values.end(), 0), 100'003);
}

TEST(UnifiedMemory, IsAnErrorWhereItIsMissing) {
  if (default_device().info().has_unified_memory || !runs_on("opencl"))
    GTEST_SKIP() << "needs an OpenCL device without unified memory";
  EXPECT_TRUE(throws<DeviceError>([] { return Buffer<int>(1, MemoryKind::unified); }, {"pinned"}));
}

TEST(DeviceMemory, IsNeitherSeenByTheHostNorPrefetched) {
  Buffer<int> buffer(1);
  EXPECT_TRUE(throws([&] { return buffer.span().on_host(); }, {"on_host", "pinned"}));
  EXPECT_TRUE(throws([&] { prefetch(buffer.span()); }, {"prefetch", "unified"}));
}

static_assert(std::is_same_v<std::allocator_traits<DeviceAllocator<int>>::rebind_alloc<char>,
                             DeviceAllocator<char>>);
static_assert(std::is_same_v<std::allocator_traits<UnifiedAllocator<int>>::rebind_alloc<char>,
                             UnifiedAllocator<char>>);

TEST(Allocators, AreEqualOnOneDevice) {
  const PinnedAllocator<int> allocator;
  EXPECT_TRUE(allocator == PinnedAllocator<char>(allocator));
  EXPECT_TRUE(allocator == PinnedAllocator<int>(Stream(default_device())));
  EXPECT_EQ(allocator == PinnedAllocator<int>(Device("cpu")), runs_on("cpu"));
}

TEST(Allocators, GiveRawDeviceStorageThatAnEqualOneFrees) {
  const std::size_t idle = memory_stats().in_use;
  DeviceAllocator<int> allocator{Stream(default_device())};
  int* storage = allocator.allocate(4);
  fill(allocator.span(storage, 4), 1);
  fill(allocator.span(storage + 2, 1), 2);
  EXPECT_EQ(runtime::to_vector(allocator.span(storage, 4)), (Ints{1, 1, 2, 1}));
  EXPECT_GT(memory_stats().in_use, idle);
  DeviceAllocator<int>().deallocate(storage, 4);
  EXPECT_EQ(memory_stats().in_use, idle);
}

TEST(Allocators, RefuseWhatTheyDidNotGive) {
  PinnedAllocator<int> allocator;
  int local = 0;
  int* storage = allocator.allocate(4);
  EXPECT_TRUE(throws([&] { return allocator.span(&local, 1); }, {"span"}));
  EXPECT_TRUE(throws([&] { return allocator.span(storage, 1000); }, {"span", "1000"}));
  allocator.deallocate(storage, 4);
  EXPECT_TRUE(throws([&] { return allocator.span(storage, 1); }, {"span"}));
  EXPECT_TRUE(throws<OutOfMemory>([&] { return allocator.allocate(SIZE_MAX / 4 + 2); }));
}

}  // namespace
}  // namespace kiln::test
