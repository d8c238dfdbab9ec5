#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <list>

#include "process/child.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

TEST(Process, ExitsCleanlyWithTensorsInGlobals) { EXPECT_TRUE(Child("globals").succeeds()); }

TEST(Process, OpensTheDeviceThatTheEnvironmentNames) {
  EXPECT_TRUE(Child("open-device").succeeds({"opened " + default_device().id()}));
}

TEST(Process, NeverFallsBackFromAMissingDevice) {
  for (const char* id : {"cuda:99", "opencl:99", "abacus"}) {
    EXPECT_TRUE(Child("open-device", {{"KILN_DEVICE", id}}).succeeds({"DeviceError", id}));
  }
}

TEST(Process, ForkedChildComputesOrFailsPromptly) {
  // Large enough to need the worker threads, which the child does not inherit.
  const Array x = Samples().integers({300, 300});
  const Array product = host::matmul(x, x);
  const auto multiplies = [&] { return matches(matmul(upload(x), upload(x)), product); };
  ASSERT_TRUE(multiplies());

  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(30);
    try {
      _exit(multiplies() ? EXIT_SUCCESS : EXIT_FAILURE);
    } catch (const Error&) {
      _exit(EXIT_SUCCESS);
    } catch (...) {
      _exit(EXIT_FAILURE);
    }
  }
  EXPECT_TRUE(exits_cleanly(child));
  EXPECT_TRUE(multiplies());
}

class DiskCache : public testing::Test {
 protected:
  static Child start(const fs::path& cache, const std::string& scenario = "one-kernel") {
    return Child(scenario, {{"KILN_CACHE_DIR", cache}});
  }

  void expect_rebuilt_after(void (*damage)(const fs::path&)) const {
    ASSERT_TRUE(start(folder.path()).succeeds({"compiled"}));
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder.path())) {
      if (entry.is_regular_file()) damage(entry.path());
    }
    EXPECT_TRUE(start(folder.path()).succeeds({"compiled"}));
    EXPECT_TRUE(start(folder.path()).succeeds({"found in the cache"}));
  }

  TemporaryFolder folder;
};

TEST_F(DiskCache, IsCreatedAndSparesTheNextProcessTheCompiler) {
  const fs::path cache = folder.path() / "not yet" / "there";
  ASSERT_TRUE(start(cache).succeeds({"compiled"}));
  EXPECT_TRUE(start(cache).succeeds({"found in the cache"}));
}

TEST_F(DiskCache, IsFilledByEightProcessesAtOnce) {
  std::list<Child> children;
  const std::map<std::string, std::string> settings{{"KILN_CACHE_DIR", folder.path()}};
  for (int i = 0; i < 8; ++i) children.emplace_back("several-kernels", settings);
  for (const Child& child : children) EXPECT_TRUE(child.succeeds());
  EXPECT_TRUE(start(folder.path(), "several-kernels").succeeds({"found in the cache"}));
}

TEST_F(DiskCache, RebuildsATruncatedEntry) {
  expect_rebuilt_after(
      [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); });
}

TEST_F(DiskCache, RebuildsAnEmptyEntry) {
  expect_rebuilt_after([](const fs::path& file) { fs::resize_file(file, 0); });
}

TEST_F(DiskCache, RebuildsAnOverwrittenEntry) {
  expect_rebuilt_after([](const fs::path& file) {
    std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
    stream.seekp(static_cast<std::streamoff>(fs::file_size(file) / 2)) << "damage";
  });
}

TEST_F(DiskCache, IsDoneWithoutWhenReadOnly) {
  fs::permissions(folder.path(), fs::perms::owner_read | fs::perms::owner_exec);
  if (access(folder.path().c_str(), W_OK) == 0) GTEST_SKIP() << "this user can write anywhere";
  EXPECT_TRUE(start(folder.path()).succeeds({"compiled"}));
}

TEST_F(DiskCache, IsDoneWithoutWhenItsFolderCannotExist) {
  const fs::path file = folder.path() / "file";
  std::ofstream(file) << "not a folder";
  EXPECT_TRUE(start(file / "cache").succeeds({"compiled"}));
}

}  // namespace
}  // namespace kiln::test
