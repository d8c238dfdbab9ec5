#include <numeric>

#include "support/checks.hpp"
#include "support/streams.hpp"

#ifdef KILN_HAS_OPENCL
#include "backend/opencl/opencl_api.hpp"

namespace kiln::test {
namespace {

using Floats = std::vector<float>;
using opencl::api;
using opencl::ask;
using opencl::Owned;

cl_device_id tested_device() {
  return ask<cl_device_id>(api().clGetCommandQueueInfo, opencl_queue(current_stream()),
                           CL_QUEUE_DEVICE);
}

/// One for all tests, since Kiln keeps each context that it adopts.
cl_context foreign_context() {
  cl_device_id device = tested_device();
  static cl_context context = api().clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  return context;
}

Owned<cl_command_queue> make_queue(cl_context context, cl_command_queue_properties properties = 0) {
  return {api().clCreateCommandQueue(context, tested_device(), properties, nullptr),
          api().clReleaseCommandQueue};
}

Owned<cl_mem> make_buffer(cl_context context, Floats values) {
  return {api().clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, std::span(values).size_bytes(),
                               values.data(), nullptr),
          api().clReleaseMemObject};
}

Floats read(cl_command_queue queue, OpenclBuffer buffer, std::size_t count) {
  Floats values(count);
  opencl::check(
      api().clEnqueueReadBuffer(queue, buffer.memory, CL_TRUE, buffer.byte_offset,
                                count * sizeof(float), values.data(), 0, nullptr, nullptr),
      "reading");
  return values;
}

void write(cl_command_queue queue, OpenclBuffer buffer, float value) {
  opencl::check(api().clEnqueueFillBuffer(queue, buffer.memory, &value, sizeof value,
                                          buffer.byte_offset, sizeof value, 0, nullptr, nullptr),
                "writing");
}

class OpenclInterop : public TwoStreams {
 protected:
  void SetUp() override {
    if (!runs_on("opencl")) GTEST_SKIP() << "needs an OpenCL device";
    context = opencl_context(default_device());
  }

  cl_context context = nullptr;
};

TEST_F(OpenclInterop, KilnsOwnContextAndQueueGiveTheUsualDevice) {
  EXPECT_EQ(adopt_opencl_context(context), default_device());
  const Stream adopted = adopt_opencl_queue(opencl_queue(first));
  EXPECT_EQ(adopted.device(), default_device());
  EXPECT_EQ(opencl_queue(adopted), opencl_queue(first));
}

TEST_F(OpenclInterop, HandingOutOrdersTheCallersQueue) {
  const Owned<cl_command_queue> queue = make_queue(context);
  const Stream mine = adopt_opencl_queue(queue.get());
  Buffer<float> buffer(4, first);
  Stall stall(first);
  fill(buffer.span().last(1), 7, first);
  const OpenclBuffer handle = opencl_buffer(buffer.span().subspan(2), mine);
  EXPECT_EQ(handle.byte_offset, 2 * sizeof(float));
  EXPECT_TRUE(stall.holds_back([&] { EXPECT_EQ(read(queue.get(), handle, 2), (Floats{0, 7})); }));
}

TEST_F(OpenclInterop, HandedOutMemoryIsNotReusedBeforeTheCallersWork) {
  Stall stall(first);
  write(opencl_queue(first), opencl_buffer(Buffer<float>(1, second).span(), first), 1);
  const Buffer<float> fresh(1, 2.0f, second);
  stall.holds_back([&] { second.synchronize(); });
  first.synchronize();
  EXPECT_EQ(fresh.to_vector(), Floats{2});
}

TEST_F(OpenclInterop, TheCallersWritesFallBetweenTensorsUnderReplay) {
  Buffer<float> buffer(1);
  const Tensor x = as_tensor(buffer.span(), {1});
  for (int round = 0; round < 4; ++round) {
    const Tensor before = x * 2;
    write(opencl_queue(first), opencl_buffer(buffer.span(), first), static_cast<float>(round + 1));
    EXPECT_TRUE(holds(x * 2, {2.0 * round + 2}));
    EXPECT_TRUE(holds(before, {2.0 * round}));
  }
}

TEST_F(OpenclInterop, AnAdoptedBufferIsRetainedUntilItsWorkIsDone) {
  const Owned<cl_mem> memory = make_buffer(context, {1, 2, 3, 4});
  int releases = 0;
  {
    Buffer<float> buffer =
        adopt<float>({memory.get(), sizeof(float)}, 2, first, [&] { ++releases; });
    EXPECT_GT(ask<cl_uint>(api().clGetMemObjectInfo, memory.get(), CL_MEM_REFERENCE_COUNT), 1U);
    EXPECT_EQ(opencl_buffer(buffer.span()).memory, memory.get());
    eval_into(as_tensor(buffer.span(), {2}) * 10, buffer.span());
    settle();
    EXPECT_EQ(releases, 0);
  }
  trim_memory();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(read(opencl_queue(first), {memory.get(), 0}, 4), (Floats{1, 20, 30, 4}));
}

TEST_F(OpenclInterop, TensorsRunInTheCallersContext) {
  const Device usual = default_device();
  const Stream stream = adopt_opencl_queue(make_queue(foreign_context()).get());
  EXPECT_NE(stream.device(), usual);
  EXPECT_EQ(stream.device(), adopt_opencl_context(foreign_context()));
  EXPECT_EQ(opencl_context(stream.device()), foreign_context());
  Buffer<float> buffer = adopt<float>({make_buffer(foreign_context(), {1, 2}).get(), 0}, 2, stream);
  const StreamScope scope(stream);
  const Tensor x = as_tensor(buffer.span(), {2});
  for (int round = 0; round < 4; ++round) eval_into(x * 2, buffer.span());
  EXPECT_TRUE(holds(x.to(usual), {16, 32}));
}

TEST_F(OpenclInterop, CopiesBetweenContextsGoInParts) {
  Floats values(2'500'000);
  std::iota(values.begin(), values.end(), 0.0f);
  Buffer<float> there(values.size(), adopt_opencl_context(foreign_context()));
  copy(Buffer<float>(values).span(), there.span(), first);
  EXPECT_TRUE(there.to_vector() == values);
}

TEST_F(OpenclInterop, WhatKilnCannotUseIsRefused) {
  const Owned<cl_mem> small = make_buffer(context, {1, 2});
  const Owned<cl_mem> foreign = make_buffer(foreign_context(), {1});
  float local = 0;
  Buffer<float> pinned(1, MemoryKind::pinned);
  EXPECT_TRUE(throws([&] { adopt<float>({small.get(), 4}, 2); }, {"8 bytes", "12"}));
  EXPECT_TRUE(throws([&] { adopt<float>({small.get(), 1}, 1); }, {"aligned"}));
  EXPECT_TRUE(throws([&] { adopt<float>({foreign.get(), 0}, 1); }, {"another context"}));
  EXPECT_TRUE(throws([&] { adopt(&local, 1); }, {"adopt", "cl_mem"}));
  EXPECT_TRUE(throws([] { device_pointer(Buffer<int>(1).span()); }, {"device_pointer", "cl_mem"}));
  EXPECT_TRUE(throws([&] { opencl_buffer(pinned.span()); }, {"pinned"}));
  EXPECT_TRUE(throws([&] { as_tensor(pinned.span(), {1}); }, {"as_tensor", "pinned"}));
  EXPECT_TRUE(throws([] { LaunchGraph([](const Stream& s) { opencl_queue(s); }); }, {"capture"}));
}

TEST_F(OpenclInterop, AnOutOfOrderQueueIsRefused) {
  const Owned<cl_command_queue> queue = make_queue(context, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  if (!queue) GTEST_SKIP() << "the device has no such queues";
  EXPECT_TRUE(throws([&] { adopt_opencl_queue(queue.get()); }, {"out of order"}));
}

}  // namespace
}  // namespace kiln::test
#else
TEST(OpenclInterop, IsLeftOut) { GTEST_SKIP() << "built without the OpenCL headers"; }
#endif
