#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

#include "lang/launcher.hpp"
#include "process/child.hpp"

namespace kiln::test {

namespace fs = std::filesystem;

inline std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

inline void write_file(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

/// The current test in a child process, since settings are read only once.
inline Child rerun(std::map<std::string, std::string> settings) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  settings.insert({{"KILN_TEST_RERUN", "1"},
                   {"GTEST_FILTER", std::string(test.test_suite_name()) + '.' + test.name()},
                   {"GTEST_TOTAL_SHARDS", "1"},
                   {"GTEST_SHARD_INDEX", "0"}});
  return Child("", std::move(settings));
}

inline bool is_rerun() { return std::getenv("KILN_TEST_RERUN") != nullptr; }

/// A kernel that stores `value` in its one buffer.
inline const runtime::Module* storing_kernel(const std::string& name, int value) {
  const ir::Kernel kernel = lang::trace(name, device_target(), 1, [&] {
    lang::Array::parameter(DType::i32).store(lang::thread_index() * 1 + 0, value);
  });
  return default_device().context().kernels.get({&kernel, 1})[0];
}

}  // namespace kiln::test
