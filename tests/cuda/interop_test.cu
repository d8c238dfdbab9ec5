#include <dlpack/dlpack.h>

#include <optional>
#include <thread>

#include "cuda/native.cuh"
#include "support/checks.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Floats = std::vector<float>;

class CudaInterop : public TwoStreams {
 protected:
  void SetUp() override {
    TwoStreams::SetUp();
    // Loads the kernel, which could wait for a stalled stream.
    add(device_pointer(Buffer<float>(1).span(), mine), 1, 0, native.get());
    mine.synchronize();
  }
  void TearDown() override {
    TwoStreams::TearDown();
    trim_memory();
  }

  OwnStream native = make_stream();
  Stream mine = adopt_cuda_stream(native.get());
  int releases = 0;
};

TEST_F(CudaInterop, AnAdoptedStreamCarriesKilnsWorkAndIsNotDestroyed) {
  const OwnStream own = make_stream();
  Buffer<float> buffer(2);
  float* pointer = nullptr;
  {
    const Stream adopted = adopt_cuda_stream(own.get());
    EXPECT_EQ(cuda_stream(adopted), own.get());
    pointer = device_pointer(buffer.span(), adopted);
    fill(buffer.span(), 3, adopted);
  }
  EXPECT_EQ(read(pointer, 2, own.get()), (Floats{3, 3}));
}

TEST_F(CudaInterop, HandingOutOrdersTheCallersStream) {
  Buffer<float> buffer(3, first);
  settle();
  Stall stall(first);
  fill(buffer.span(), 7, first);
  add(device_pointer(buffer.span().subspan(1), mine), 2, 1, native.get());
  EXPECT_TRUE(stall.holds_back([&] { check(cudaStreamSynchronize(native.get())); }));
  EXPECT_EQ(buffer.to_vector(), (Floats{7, 8, 8}));
}

TEST_F(CudaInterop, HandedOutMemoryIsNotReusedBeforeTheCallersWork) {
  std::optional<Buffer<float>> freed(std::in_place, 1, second);
  { const Buffer<float> spare(1, second); }
  settle();
  Stall stall(mine);
  add(device_pointer(freed->span(), mine), 1, 1, native.get());
  freed.reset();
  const Buffer<float> fresh(1, 2.0f, second);
  stall.holds_back([&] { second.synchronize(); });
  mine.synchronize();
  EXPECT_EQ(fresh.to_vector(), Floats{2});
}

TEST_F(CudaInterop, TheCallersKernelsFallBetweenTensorsUnderReplay) {
  Buffer<float> buffer(1);
  const Tensor x = as_tensor(buffer.span(), {1});
  for (int round = 0; round < 6; ++round) {
    const Tensor before = x * 2;
    add(device_pointer(buffer.span(), mine), 1, 1, native.get());
    EXPECT_TRUE(holds(x * 2, {2.0 * round + 2}));
    EXPECT_TRUE(holds(before, {2.0 * round}));
  }
}

TEST_F(CudaInterop, AnAdoptedPointerIsUsedInPlaceAndThenReleased) {
  float* pointer = nullptr;
  check(cudaMalloc(&pointer, 4 * sizeof(float)));
  check(cudaMemsetAsync(pointer, 0, 4 * sizeof(float), native.get()));
  add(pointer, 4, 1, native.get());
  {
    Buffer<float> buffer = adopt(pointer + 1, 2, mine, [&] { ++releases; });
    EXPECT_EQ(device_pointer(buffer.span()), pointer + 1);
    const Tensor x = as_tensor(buffer.span(), {2});
    for (int round = 0; round < 5; ++round) eval_into(x * 2, buffer.span());
    EXPECT_EQ(releases, 0);
  }
  trim_memory();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(read(pointer, 4, native.get()), (Floats{1, 32, 32, 1}));
  check(cudaFree(pointer));
}

TEST_F(CudaInterop, ManagedAndPinnedPointersAreAdopted) {
  float* managed = nullptr;
  float* pinned = nullptr;
  check(cudaMallocManaged(&managed, sizeof(float)));
  check(cudaMallocHost(&pinned, sizeof(float)));
  *managed = 2;
  eval_into(as_tensor(adopt(managed, 1).span(), {1}) + 1, adopt(pinned, 1).span());
  trim_memory();
  EXPECT_EQ(*pinned, 3);
  check(cudaFree(managed));
  check(cudaFreeHost(pinned));
}

TEST_F(CudaInterop, WhatKilnCannotUseIsRefused) {
  Floats pageable(2);
  Buffer<float> buffer(1);
  EXPECT_TRUE(throws([&] { adopt(pageable.data(), 2); }, {"not memory of cuda:0"}));
  EXPECT_TRUE(throws([&] { adopt_cuda_stream(cudaStreamPerThread); }, {"per-thread"}));
  EXPECT_TRUE(throws([&] { device_pointer(buffer.span(), Stream(Device("cpu"))); }, {"cpu"}));
}

TEST_F(CudaInterop, TheCallersKernelIsCaptured) {
  Buffer<float> buffer(2);
  const Tensor x = as_tensor(buffer.span(), {2});
  const LaunchGraph graph([&](const Stream& stream) {
    add(device_pointer(buffer.span(), stream), 1, 1, cuda_stream(stream));
    kiln::copy(buffer.span().first(1), buffer.span().last(1), stream);
    add(device_pointer(buffer.span(), stream), 2, 10, cuda_stream(stream));
  });
  for (int round = 0; round < 6; ++round) {
    const Tensor before = x * 2;
    graph.replay(round % 2 == 0 ? first : mine);
    EXPECT_TRUE(holds(before, {22.0 * round, 22.0 * round}));
  }
  EXPECT_EQ(buffer.to_vector(), (Floats{66, 66}));
}

TEST_F(CudaInterop, DlpackWithoutAStreamOrdersTheLegacyOne) {
  const Tensor start = asarray({1.0f, 2.0f});
  for (int round = 0; round < 5; ++round) {
    DLManagedTensor* managed = to_dlpack(start + round);
    add(static_cast<float*>(managed->dl_tensor.data), 2, 10, nullptr);
    EXPECT_TRUE(holds(from_dlpack(managed) * 2, {22.0 + 2 * round, 24.0 + 2 * round}));
  }
}

CUcontext current_context() {
  CUcontext context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  return context;
}

/// Never destroyed, since a device stays open until exit.
CUcontext foreign_context() {
  static const CUcontext context = [] {
    CUcontext created = nullptr;
    call_driver("cuCtxCreate_v2", &created, 0U, CUdevice{0});
    call_driver("cuCtxPopCurrent_v2", &created);
    return created;
  }();
  return context;
}

/// Makes most kinds of driver call.
void exercise_kiln() {
  const Stream stream(default_device());
  Buffer<float> buffer(Floats{1, 2}, stream);
  const Buffer<float> pinned(2, MemoryKind::pinned);
  const Event start = stream.record();
  LaunchGraph([&](const Stream& on) { fill(buffer.span().last(1), 3, on); }).replay(stream);
  stream.call([] {});
  EXPECT_GE(elapsed(start, stream.record()).count(), 0);
  for (int round = 0; round < 3; ++round)
    EXPECT_TRUE(holds(as_tensor(buffer.span(), {2}) * 2, {2, 6}));
  EXPECT_GT(memory_stats().free, 0U);
  EXPECT_TRUE(
      throws<OutOfMemory>([] { return Buffer<char>(default_device().info().memory_bytes); }));
}

TEST(CudaContexts, KilnUsesThePrimaryOne) {
  CUcontext primary = nullptr;
  call_driver("cuDevicePrimaryCtxRetain", &primary, CUdevice{0});
  EXPECT_EQ(cuda_context(default_device()), primary);
  EXPECT_EQ(adopt_cuda_context(primary), default_device());
  call_driver("cuDevicePrimaryCtxRelease_v2", CUdevice{0});
}

TEST(CudaContexts, TheCallersCurrentOneIsLeftAsItWas) {
  for (const CUcontext context : {CUcontext{}, foreign_context()}) {
    std::thread([&] {
      if (context != nullptr) call_driver("cuCtxSetCurrent", context);
      exercise_kiln();
      EXPECT_EQ(current_context(), context);
    }).join();
  }
}

TEST(CudaContexts, AnAdoptedOneIsADeviceOfItsOwn) {
  const Device usual = default_device();
  const CUcontext before = current_context();
  const Device adopted = adopt_cuda_context(foreign_context());
  EXPECT_NE(adopted, usual);
  EXPECT_EQ(adopted, adopt_cuda_context(foreign_context()));
  EXPECT_EQ(cuda_context(adopted), foreign_context());

  const DeviceScope scope(adopted);
  exercise_kiln();
  Buffer<float> there(Floats{1, 2});
  CUcontext owner = nullptr;
  call_driver("cuPointerGetAttribute", static_cast<void*>(&owner), CU_POINTER_ATTRIBUTE_CONTEXT,
              reinterpret_cast<CUdeviceptr>(device_pointer(there.span())));
  EXPECT_EQ(owner, foreign_context());
  Buffer<float> here(2, usual);
  kiln::copy(there.span(), here.span());
  EXPECT_EQ(here.to_vector(), (Floats{1, 2}));
  EXPECT_EQ(current_context(), before);
}

TEST(CudaContexts, AStreamIsAdoptedOnlyWithItsContext) {
  CUstream native = nullptr;
  CUcontext popped = nullptr;
  call_driver("cuCtxPushCurrent_v2", foreign_context());
  call_driver("cuStreamCreate", &native, unsigned{CU_STREAM_NON_BLOCKING});
  call_driver("cuCtxPopCurrent_v2", &popped);
  EXPECT_TRUE(throws([&] { adopt_cuda_stream(native); }, {"another context"}));
  {
    const Stream stream = adopt_cuda_stream(native, adopt_cuda_context(foreign_context()));
    EXPECT_EQ(Buffer<float>(2, 5.0f, stream).to_vector(), (Floats{5, 5}));
  }
  call_driver("cuStreamDestroy_v2", native);
}

}  // namespace
}  // namespace kiln::test
