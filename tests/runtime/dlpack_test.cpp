#include <dlpack/dlpack.h>

#include <bit>
#include <optional>

#include "support/checks.hpp"
#include "support/resources.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Floats = std::vector<float>;
using Sizes = std::vector<std::int64_t>;
using Exported = std::unique_ptr<DLManagedTensor, void (*)(DLManagedTensor*)>;

Exported exported(const Tensor& x, const std::optional<Stream>& consumer = std::nullopt) {
  DLManagedTensor* managed = to_dlpack(x, consumer);
  return {managed, managed->deleter};
}

/// The elements from the first on, as another library would reach them.
Buffer<float> elements_of(const DLTensor& tensor, std::size_t count, const Stream& stream) {
  if (tensor.device.device_type == kDLOpenCL)
    return adopt<float>({static_cast<_cl_mem*>(tensor.data), tensor.byte_offset}, count, stream);
  return adopt(static_cast<float*>(tensor.data) + tensor.byte_offset / sizeof(float), count,
               stream);
}

/// Has another library's tensor over the floats 0 to 11.
class Dlpack : public TwoStreams {
 protected:
  void TearDown() override {
    TwoStreams::TearDown();
    trim_memory();
  }

  DLManagedTensor* foreign(Sizes shape, Sizes strides = {}, std::size_t first_element = 0) {
    shape_ = std::move(shape);
    strides_ = std::move(strides);
    managed_ = {exported(ones({1}))->dl_tensor, &deletions,
                [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
    DLTensor& tensor = managed_.dl_tensor;
    tensor.data = runs_on("opencl")
                      ? static_cast<void*>(opencl_buffer(storage.span(), first).memory)
                      : device_pointer(storage.span(), first);
    tensor.ndim = static_cast<int>(shape_.size());
    tensor.shape = shape_.data();
    tensor.strides = strides_.empty() ? nullptr : strides_.data();
    tensor.byte_offset = first_element * sizeof(float);
    return &managed_;
  }

  Buffer<float> storage{Floats{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, first};
  int deletions = 0;

 private:
  Sizes shape_;
  Sizes strides_;
  DLManagedTensor managed_{};
};

TEST_F(Dlpack, ExportsAViewWithoutACopy) {
  const Tensor x = upload(host::iota({3, 4}));
  const Stats start = stats();
  const Exported managed = exported(matrix_transpose(slice(x, 0, 1, 3)), first);
  const DLTensor& tensor = managed->dl_tensor;
  EXPECT_EQ(since(start).kernels_launched, 0U);
  EXPECT_EQ(tensor.device.device_type,
            runs_on("cpu") ? kDLCPU : (runs_on("cuda") ? kDLCUDA : kDLOpenCL));
  EXPECT_EQ(Sizes(tensor.shape, tensor.shape + tensor.ndim), (Sizes{4, 2}));
  EXPECT_EQ(Sizes(tensor.strides, tensor.strides + tensor.ndim), (Sizes{1, 4}));
  EXPECT_EQ(elements_of(tensor, 2, first).to_vector(), (Floats{4, 5}));
}

TEST_F(Dlpack, ExportsReversedAndBroadcastViewsDensely) {
  const Tensor x = asarray({1.0f, 2.0f});
  for (const auto& [view, values] :
       {std::pair(flip(x), Floats{2, 1}), std::pair(broadcast_to(x, {2, 2}), Floats{1, 2, 1, 2})}) {
    const Exported managed = exported(view);
    EXPECT_EQ(managed->dl_tensor.strides[view.ndim() - 1], 1);
    EXPECT_EQ(elements_of(managed->dl_tensor, values.size(), first).to_vector(), values);
  }
}

TEST_F(Dlpack, AnExportHoldsItsMemoryUntilTheDeleter) {
  const std::size_t idle = memory_stats().in_use;
  Tensor x = asarray({1.0f, 2.0f});
  Exported managed = exported(x, first);
  x = x * 2;
  EXPECT_TRUE(holds(x, {2, 4}));
  x = {};
  EXPECT_EQ(elements_of(managed->dl_tensor, 2, first).to_vector(), (Floats{1, 2}));
  EXPECT_GT(memory_stats().in_use, idle);
  managed = nullptr;
  EXPECT_EQ(memory_stats().in_use, idle);
}

TEST_F(Dlpack, AnExportComesAfterItsWorkAndItsPendingReaders) {
  const Tensor start = asarray({1.0f, 2.0f});
  for (int round = 0; round < 5; ++round) {
    std::optional<Stall> stall;
    if (round == 4) stall.emplace(first);
    const auto exchange = [&] {
      const StreamScope scope(first);
      const Tensor x = start + round;
      eval(x);
      const Tensor reader = x * 2;
      const Exported managed = exported(x, second);
      fill(elements_of(managed->dl_tensor, 2, second).span(), -1, second);
      second.synchronize();
      EXPECT_TRUE(holds(reader, {2.0 + 2 * round, 4.0 + 2 * round}));
      EXPECT_TRUE(holds(x, {-1, -1}));
    };
    EXPECT_TRUE(stall ? stall->holds_back(exchange) : (exchange(), true));
  }
}

TEST_F(Dlpack, EveryDtypeGoesOutAndComesBack) {
  constexpr int dl_bool = 6;
  const std::vector<std::pair<DType, int>> codes{
      {DType::boolean, dl_bool}, {DType::i8, kDLInt},      {DType::i16, kDLInt},
      {DType::i32, kDLInt},      {DType::i64, kDLInt},     {DType::u8, kDLUInt},
      {DType::u16, kDLUInt},     {DType::u32, kDLUInt},    {DType::u64, kDLUInt},
      {DType::f16, kDLFloat},    {DType::bf16, kDLBfloat}, {DType::f32, kDLFloat},
      {DType::f64, kDLFloat}};
  for (const auto& [type, code] : codes) {
    if (type == DType::f64 && !default_device().info().has_f64) continue;
    const Tensor x = upload(host::iota({2}), type);
    DLManagedTensor* managed = to_dlpack(x, first);
    EXPECT_EQ(managed->dl_tensor.dtype.code, code);
    EXPECT_EQ(managed->dl_tensor.dtype.bits, 8 * size_of(type));
    EXPECT_TRUE(holds(from_dlpack(managed, first), type, {0, 1}));
  }
}

TEST_F(Dlpack, EmptyAndRankZeroTensorsGoOutAndComeBack) {
  EXPECT_EQ(from_dlpack(to_dlpack(zeros({0, 3}), first), first).shape(), Shape(0, 3));
  EXPECT_EQ(from_dlpack(to_dlpack(full({}, 7), first), first).item<float>(), 7);
  EXPECT_EQ(from_dlpack(foreign({2, 0}), first).size(), 0);
  EXPECT_EQ(deletions, 1);
}

TEST_F(Dlpack, ImportsAnyLayout) {
  const auto imported = [&](Sizes shape, Sizes strides, std::size_t first_element) {
    return from_dlpack(foreign(std::move(shape), std::move(strides), first_element), first) + 1;
  };
  EXPECT_TRUE(holds(imported({2, 2}, {}, 0), {1, 2, 3, 4}));
  EXPECT_TRUE(holds(imported({2, 2}, {}, 3), {4, 5, 6, 7}));
  EXPECT_TRUE(holds(imported({2, 2}, {1, 4}, 1), {2, 6, 3, 7}));
  EXPECT_TRUE(holds(imported({2, 2}, {-4, 1}, 5), {6, 7, 2, 3}));
  EXPECT_TRUE(holds(imported({2, 2}, {-2, -1}, 11), {12, 11, 10, 9}));
  EXPECT_TRUE(holds(imported({2, 2}, {0, 1}, 2), {3, 4, 3, 4}));
  EXPECT_TRUE(holds(imported({1, 2}, {INT64_MAX, 1}, 2), {3, 4}));
  EXPECT_TRUE(holds(imported({}, {}, 7), {8}));
}

TEST_F(Dlpack, AnImportIsReadAfterItsProducerAndDeletedAfterItsReaders) {
  on_new_thread([&] {
    for (int round = 0; round < 5; ++round) {
      DLManagedTensor* managed = foreign({2});
      std::optional<Stall> stall;
      if (round == 4) stall.emplace(first);
      fill(storage.span(), static_cast<float>(round), first);
      const Tensor reader = from_dlpack(managed, first) * 2;
      second.synchronize();
      EXPECT_EQ(deletions, round);
      eval(reader);
      if (stall) {
        second.synchronize();
        EXPECT_EQ(deletions, round);
        stall->release();
      }
      EXPECT_TRUE(holds(reader, {2.0 * round, 2.0 * round}));
      settle();
      EXPECT_EQ(deletions, round + 1);
    }
  });
}

TEST_F(Dlpack, AnImportNeedsNoDeleterAndOnlyOpenclNeedsAStream) {
  DLManagedTensor* managed = foreign({2});
  managed->deleter = nullptr;
  settle();
  if (runs_on("opencl")) {
    EXPECT_TRUE(throws([&] { from_dlpack(managed); }, {"from_dlpack", "stream"}));
  } else {
    EXPECT_TRUE(holds(from_dlpack(managed), {0, 1}));
  }
}

TEST_F(Dlpack, BadInputIsRefusedAndLeftToItsOwner) {
  const auto imports = [&](void (*damage)(DLTensor&)) {
    return [this, damage] {
      DLManagedTensor* managed = foreign({2}, {1});
      damage(managed->dl_tensor);
      from_dlpack(managed, first);
    };
  };
  EXPECT_TRUE(throws([] { from_dlpack(nullptr); }, {"from_dlpack", "null"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.dtype.code = kDLComplex; }), {"dtype"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.dtype.lanes = 4; }), {"4 lanes"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.ndim = 9; }), {"9 axes"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.ndim = -1; }), {"-1 axes"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.shape = nullptr; }), {"shape", "null"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.shape[0] = -2; }), {"-2"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.strides[0] = INT64_MIN; }), {"stride"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.data = nullptr; }), {"null"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.byte_offset = 1; }), {"aligned"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.device.device_type = kDLMetal; }), {"back end"}));
  EXPECT_TRUE(throws(imports([](DLTensor& t) { t.device = {kDLCUDA, 99}; }), {"stream's device"}));
  trim_memory();
  EXPECT_EQ(deletions, 0);
}

}  // namespace
}  // namespace kiln::test
