#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "kiln/runtime.hpp"
#include "support/temporary_folder.hpp"

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  testing::InitGoogleTest(&argc, argv);
  const kiln::test::TemporaryFolder cache;
  setenv("KILN_CACHE_DIR", cache.path().c_str(), /*replace=*/0);
  for (const kiln::BackendInfo& backend : kiln::backends()) {
    if (backend.name != "cuda" || !backend.devices.empty()) continue;
    std::cout << "Skipping every test: " << backend.unavailable << '\n';
    return skipped;
  }
  kiln::set_default_device(kiln::Device("cuda:0"));
  return RUN_ALL_TESTS();
}
