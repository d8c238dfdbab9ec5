#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "kiln/kiln.hpp"
#include "process/scenarios.hpp"
#include "support/temporary_folder.hpp"

namespace {

/// CTest's `SKIP_RETURN_CODE`.
constexpr int skipped = 77;

/// Only an absent device is a reason to skip: one that is listed and will not open is a failure.
bool is_requested_device_listed() {
  const char* requested = std::getenv("KILN_DEVICE");
  return std::ranges::any_of(kiln::devices(), [&](const kiln::DeviceInfo& device) {
    return requested == nullptr || device.id.starts_with(requested);
  });
}

int run_tests() {
  const kiln::test::TemporaryFolder cache;
  setenv("KILN_CACHE_DIR", cache.path().c_str(), /*replace=*/0);
  try {
    const kiln::DeviceInfo device = kiln::default_device().info();
    std::cout << "Testing " << device.id << ": " << device.name << " (" << device.driver << ")\n";
  } catch (const kiln::DeviceError& error) {
    if (is_requested_device_listed()) throw;
    std::cout << "Skipping every test: " << error.what() << '\n';
    return skipped;
  }
  const int status = RUN_ALL_TESTS();
  std::cout << "Loaded " << kiln::stats().kernels_loaded << " distinct kernels\n";
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (kiln::test::run_requested_scenario()) return EXIT_SUCCESS;
    testing::InitGoogleTest(&argc, argv);
    return run_tests();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
