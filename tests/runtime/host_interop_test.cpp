#include <array>
#include <bit>
#include <optional>

#include "support/checks.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Floats = std::vector<float>;

/// On the CPU, whichever device is under test.
class HostInterop : public testing::Test {
 protected:
  void TearDown() override { trim_memory(); }

  DeviceScope scope{Device("cpu")};
  Stream stream{default_device()};
  Floats values{1, 2, 3};
  int releases = 0;
};

TEST_F(HostInterop, AnAdoptedPointerIsUsedInPlace) {
  Buffer<float> buffer = adopt(values.data(), values.size(), stream);
  EXPECT_EQ(device_pointer(buffer.span().subspan(1)), &values[1]);
  const Tensor x = as_tensor(buffer.span(), {3});
  for (int round = 0; round < 4; ++round) eval_into(x * 2, buffer.span());
  synchronize();
  EXPECT_EQ(values, (Floats{16, 32, 48}));
}

TEST_F(HostInterop, AnAdoptedPointerIsNeverReusedInPlace) {
  Tensor x = as_tensor(adopt(std::as_const(values).data(), 3).span(), {3});
  x = x + 1;
  EXPECT_TRUE(holds(x, {2, 3, 4}));
  EXPECT_EQ(values, (Floats{1, 2, 3}));
}

TEST_F(HostInterop, ReleaseComesAfterTheWork) {
  Stall stall(stream);
  fill(adopt(values.data(), 3, current_stream(), [&] { ++releases; }).span(), 5, stream);
  synchronize();
  EXPECT_EQ(releases, 0);
  stall.release();
  stream.synchronize();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(values, Floats(3, 5));
}

TEST_F(HostInterop, ReleaseDoesNotWaitForAnotherThreadsTrim) {
  Stall stall(stream);
  adopt(values.data(), 3, current_stream(), [&] { ++releases; });
  const std::future<void> trim =
      std::async(std::launch::async, [&] { trim_memory(stream.device()); });
  EXPECT_EQ(trim.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  synchronize();
  EXPECT_EQ(releases, 1);
  stall.release();
}

TEST_F(HostInterop, AReleaseThatThrowsSkipsNoOther) {
  const auto release = [&] {
    ++releases;
    throw std::domain_error("release");
  };
  {
    const Buffer<float> one = adopt(values.data(), 1, stream, release);
    const Buffer<float> another = adopt(&values[1], 1, stream, release);
  }
  EXPECT_TRUE(throws<std::domain_error>([&] { stream.synchronize(); }, {"release"}));
  EXPECT_EQ(releases, 2);
}

TEST_F(HostInterop, HandingOutWaitsForQueuedWork) {
  Buffer<float> buffer(3);
  Stall stall(stream);
  fill(buffer.span(), 5, stream);
  EXPECT_TRUE(
      stall.holds_back([&] { EXPECT_EQ(device_pointer(buffer.span(), buffer.stream())[2], 5); }));
}

TEST_F(HostInterop, HandingOutForWritingFirstRunsPendingReaders) {
  Buffer<float> buffer(1);
  const Tensor x = as_tensor(buffer.span(), {1});
  for (int round = 0; round < 4; ++round) {
    const Tensor reader = x * 2;
    ++*device_pointer(buffer.span());
    EXPECT_TRUE(holds(reader, {2.0 * round}));
  }
}

TEST_F(HostInterop, BadMemoryIsRefusedAndNotReleased) {
  const auto adopts = [&](float* pointer, std::size_t count) {
    return [=, this] { adopt(pointer, count, stream, [&] { ++releases; }); };
  };
  auto* crooked = std::bit_cast<float*>(std::bit_cast<std::uintptr_t>(values.data()) + 1);
  EXPECT_TRUE(throws(adopts(nullptr, 1), {"adopt", "null"}));
  EXPECT_TRUE(throws(adopts(crooked, 1), {"adopt", "aligned"}));
  EXPECT_TRUE(throws(adopts(values.data(), SIZE_MAX / 2), {"adopt", "elements"}));
  trim_memory();
  EXPECT_EQ(releases, 0);
  EXPECT_TRUE(adopt<float>(nullptr, 0).empty());
}

TEST_F(HostInterop, OtherBackEndsHandlesAreRefused) {
  Buffer<float> buffer(1);
  EXPECT_TRUE(throws([&] { cuda_context(stream.device()); }, {"cuda_context", "cpu"}));
  EXPECT_TRUE(throws([&] { cuda_stream(stream); }, {"cuda_stream", "cpu"}));
  EXPECT_TRUE(throws([&] { adopt_cuda_stream(nullptr); }, {"adopt_cuda_stream", "cpu"}));
  EXPECT_TRUE(throws([&] { opencl_queue(stream); }, {"opencl_queue", "cpu"}));
  EXPECT_TRUE(throws([&] { opencl_buffer(buffer.span()); }, {"opencl_buffer", "pointers"}));
  EXPECT_TRUE(throws([] { adopt_cuda_context(nullptr); }, {"null"}));
  EXPECT_TRUE(throws([] { adopt_opencl_context(nullptr); }, {"null"}));
  EXPECT_TRUE(throws([] { adopt_opencl_queue(nullptr); }, {"null"}));
}

}  // namespace
}  // namespace kiln::test
