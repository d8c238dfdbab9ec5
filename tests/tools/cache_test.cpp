#include <unistd.h>

#include "runtime/disk_cache.hpp"
#include "tools/support.hpp"

namespace kiln::test {
namespace {

class CacheCap : public testing::Test {
 protected:
  static constexpr std::uint64_t entry_bytes = 1000;
  static constexpr std::uint64_t header_bytes = 66;

  static Digest key(int i) { return digest(std::to_string(i)); }
  fs::path entry(int i) const { return cache.folder() / key(i).hex(); }
  fs::path draft(int i) const { return entry(i) += ".123.tmp"; }
  void write(int i) const { cache.write(key(i), std::string(entry_bytes - header_bytes, 'x')); }
  static void age(const fs::path& file, int hours) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(hours));
  }

  TemporaryFolder folder;
  runtime::DiskCache cache{folder.path(), 10 * entry_bytes};
};

TEST_F(CacheCap, EvictsTheLeastRecentlyUsed) {
  for (int i = 0; i < 10; ++i) {
    write(i);
    age(entry(i), 20 - i);
  }
  ASSERT_EQ(cache.usage().bytes, 10 * entry_bytes);
  ASSERT_TRUE(cache.read(key(0)));
  write(10);
  for (int i = 0; i <= 10; ++i) EXPECT_EQ(cache.read(key(i)).has_value(), i != 1 && i != 2) << i;
}

TEST_F(CacheCap, KeepsItsEntriesWhenOneIsTooLarge) {
  write(0);
  cache.write(key(1), std::string(10 * entry_bytes, 'x'));
  EXPECT_TRUE(cache.read(key(0)));
  EXPECT_FALSE(cache.read(key(1)));
}

TEST_F(CacheCap, ScansOnlyWhenFullAndThenDropsStaleDrafts) {
  write(0);
  write_file(draft(100), key(100).hex());
  write_file(draft(101), "");
  age(draft(100), 2);
  for (int i = 0; i < 30; ++i) write(i % 10);
  EXPECT_TRUE(fs::exists(draft(100)));
  write(10);
  EXPECT_FALSE(fs::exists(draft(100)));
  EXPECT_TRUE(fs::exists(draft(101)));
}

TEST_F(CacheCap, HoldsAfterItsLedgerIsDamaged) {
  for (int i = 0; i < 10; ++i) write(i);
  write_file(cache.folder() / "kiln-ledger", std::string(32, '\0'));
  write(10);
  EXPECT_EQ(cache.usage().entries, 9);
}

TEST_F(CacheCap, HoldsWithSeveralProcesses) {
  std::vector<pid_t> children;
  for (int process = 0; process < 4; ++process) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    for (int i = 0; i < 200; ++i) write(100 * process + i);
    _exit(EXIT_SUCCESS);
  }
  for (const pid_t child : children) EXPECT_TRUE(exits_cleanly(child));
  EXPECT_GE(cache.usage().entries, 9);
  EXPECT_LE(cache.usage().entries, 10);
}

TEST_F(CacheCap, NeverDeletesOtherFiles) {
  write(0);
  const std::vector<fs::path> others{cache.folder() / "notes.tmp", entry(100), entry(101) / "inner",
                                     entry(102) += ".txt", folder.path() / key(103).hex()};
  for (const fs::path& other : others) {
    write_file(other, "mine");
    age(other, 100);
  }
  for (int i = 1; i <= 10; ++i) write(i);
  write_file(draft(104), "");
  EXPECT_EQ(cache.clear(), 9);
  EXPECT_EQ(cache.usage().entries, 0);
  EXPECT_FALSE(fs::exists(draft(104)));
  for (const fs::path& other : others) EXPECT_EQ(read_file(other), "mine") << other;
}

TEST_F(CacheCap, RefusesToClearAFolderThatOthersCanWrite) {
  write(0);
  fs::permissions(cache.folder(), fs::perms::all);
  EXPECT_TRUE(throws([&] { cache.clear(); }, {"only you can write"}));
  EXPECT_TRUE(fs::exists(entry(0)));
}

TEST_F(CacheCap, FollowsItsSetting) {
  if (is_rerun()) {
    for (int i = 0; i < 5; ++i) runtime::write_cache_entry(key(i), std::string(400'000, 'x'));
    return;
  }
  ASSERT_TRUE(rerun({{"KILN_CACHE_DIR", folder.path()}, {"KILN_CACHE_MB", "1"}}).succeeds());
  EXPECT_EQ(cache.usage().entries, 2);
  EXPECT_TRUE(mentions(Child("open-device", {{"KILN_CACHE_MB", "1GB"}}).succeeds().message(),
                       {"KILN_CACHE_MB is '1GB'"}));
}

TEST_F(CacheCap, IsListedAndClearedByTheTool) {
  const fs::path tool = fs::read_symlink("/proc/self/exe").parent_path() / "../tools/kiln";
  if (!fs::exists(tool)) GTEST_SKIP() << "the target kiln-tool is not built";
  const auto run = [&](const std::string& arguments) {
    const fs::path output = folder.path() / "output";
    std::ostringstream command;
    command << "KILN_CACHE_MB= KILN_CACHE_DIR=" << folder.path() << ' ' << tool << ' ' << arguments
            << " >" << output;
    EXPECT_EQ(std::system(command.str().c_str()), 0);
    return read_file(output);
  };
  EXPECT_TRUE(mentions(run("cache"), {"entries: 0"}));
  EXPECT_FALSE(fs::exists(cache.folder()));
  write(0);
  write(1);
  EXPECT_TRUE(
      mentions(run("cache"), {cache.folder().string(), "entries: 2", " 2000 ", "1024 MiB"}));
  EXPECT_TRUE(mentions(run("cache --clear"), {"removed: 2", "entries: 0"}));
}

}  // namespace
}  // namespace kiln::test
