#include <algorithm>
#include <optional>
#include <set>
#include <thread>

#include "support/checks.hpp"

namespace kiln::test {
namespace {

TEST(Backends, EachHasDevicesOrAReason) {
  std::multiset<std::string> names;
  std::size_t device_count = 0;
  for (const BackendInfo& backend : backends()) {
    names.insert(backend.name);
    device_count += backend.devices.size();
    EXPECT_NE(backend.devices.empty(), backend.unavailable.empty()) << backend.name;
    for (const DeviceInfo& device : backend.devices) {
      EXPECT_TRUE(device.id.starts_with(backend.name)) << device.id;
    }
  }
  EXPECT_EQ(names, (std::multiset<std::string>{"cpu", "cuda", "opencl"}));
  EXPECT_EQ(devices().size(), device_count);
}

TEST(Backends, AnUnavailableOneGivesItsReasonWhenAskedFor) {
  const std::vector<BackendInfo> all = backends();
  const auto missing = std::ranges::find_if(all, [](const auto& b) { return b.devices.empty(); });
  if (missing == all.end()) GTEST_SKIP() << "every back end is available";
  EXPECT_TRUE(throws<DeviceError>([&] { return Device(missing->name); }, {missing->unavailable}));
}

TEST(Devices, ReportTheirLimits) {
  const std::vector<DeviceInfo> all = devices();
  EXPECT_EQ(std::ranges::count(all, default_device().id(), &DeviceInfo::id), 1);
  for (const DeviceInfo& device : all) {
    SCOPED_TRACE(device.id);
    EXPECT_FALSE(device.name.empty());
    EXPECT_FALSE(device.driver.empty());
    EXPECT_GT(device.memory_bytes, 0U);
    EXPECT_GT(device.shared_memory_bytes, 0U);
    EXPECT_GT(device.compute_units, 0);
    EXPECT_GT(device.subgroup_size, 0);
    EXPECT_GE(device.max_block_threads, device.subgroup_size);
  }
}

TEST(Devices, AreOpenedOnce) {
  const Device device = default_device();
  EXPECT_EQ(Device(device.id()), device);
  EXPECT_EQ(testing::PrintToString(device), device.id());
  const std::string backend = device.id().substr(0, device.id().find(':'));
  EXPECT_EQ(Device(backend), Device(backend + ":0"));
}

TEST(Devices, RefuseAnIdThatNamesNone) {
  for (const char* id : {"", "abacus", "cpu:1", "cuda:99", "opencl:-1", "opencl:0x", "cuda:"}) {
    EXPECT_TRUE(throws<DeviceError>([&] { return Device(id); }, {id})) << id;
  }
}

TEST(Devices, OutliveTheThreadThatOpenedThem) {
  std::optional<Device> device;
  Tensor x;
  std::thread([&] { device.emplace(default_device().id()); }).join();
  std::thread([&] { x = asarray(std::vector<float>{1, 2}, {2}, device.value()); }).join();
  std::thread([&] { EXPECT_TRUE(holds(x + x, {2, 4})); }).join();
}

/// Needs a device besides the one under test.
class TwoDevices : public testing::Test {
 protected:
  void SetUp() override {
    for (const DeviceInfo& info : devices()) {
      if (info.id != tested.id()) other = Device(info.id);
    }
    if (other == tested) GTEST_SKIP() << "there is only one device";
  }
  void TearDown() override { set_default_device(tested); }

  Device tested = default_device();
  Device other = tested;
};

TEST_F(TwoDevices, TensorsMoveBetweenThem) {
  const Array x = host::iota({3, 5});
  const Tensor moved = matrix_transpose(upload(x) + 1).to(other);
  EXPECT_EQ(moved.device(), other);
  const Tensor back = (moved * 2).to(tested);
  EXPECT_EQ(back.device(), tested);
  EXPECT_TRUE(matches(back, host::matrix_transpose(x + 1) * 2));
  EXPECT_EQ(zeros({0, 3}).to(other).shape(), Shape(0, 3));
}

TEST_F(TwoDevices, OneEvalMayUseBoth) {
  const Tensor here = asarray({1.0f, 2.0f}) * 2;
  const Tensor there = asarray(std::vector<float>{3, 4}, {2}, other) * 2;
  eval(here, there);
  EXPECT_TRUE(holds(here, {2, 4}));
  EXPECT_TRUE(holds(there, {6, 8}));
}

TEST_F(TwoDevices, AnOperationDoesNotMixThem) {
  EXPECT_TRUE(throws([&] { return ones({2}) + ones({2}, DType::f32, other); },
                     {"add", tested.id(), other.id()}));
}

TEST_F(TwoDevices, TheDefaultCanChange) {
  set_default_device(other);
  EXPECT_EQ(zeros({2}).device(), other);
  EXPECT_EQ(Buffer<int>(2).device(), other);
}

TEST_F(TwoDevices, AStreamWaitsForAnEventOfTheOther) {
  const Stream there(other);
  const Buffer<float> large(std::size_t{1} << 24, there);
  const Event zeroed = there.record();
  const Stream here(tested);
  here.wait(zeroed);
  here.synchronize();
  EXPECT_TRUE(zeroed.is_done());
}

}  // namespace
}  // namespace kiln::test
