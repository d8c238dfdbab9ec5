#include "tools/support.hpp"

namespace kiln::test {
namespace {

using namespace std::string_literals;

/// The text of each file, by what follows the first dot of its name.
std::multimap<std::string, std::string> dumped(const fs::path& folder) {
  std::multimap<std::string, std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    files.emplace(name.substr(name.find('.') + 1), read_file(entry));
  }
  return files;
}

TEST(Dump, HasEveryStageAlsoFromTheDiskCache) {
  const TemporaryFolder folder;
  const auto run = [&](const char* dump) {
    return Child("one-kernel", {{"KILN_DUMP", folder.path() / dump},
                                {"KILN_CACHE_DIR", folder.path() / "cache"}});
  };
  ASSERT_TRUE(run("cold").succeeds({"compiled"}));
  ASSERT_TRUE(run("warm").succeeds({"found in the cache"}));
  const auto files = dumped(folder.path() / "warm");
  EXPECT_EQ(files, dumped(folder.path() / "cold"));

  const auto text = [&](const char* suffix) {
    return files.contains(suffix) ? files.find(suffix)->second : "";
  };
  for (const char* step : {"0-traced.kir", "1-simplify.kir", "2-canonicalize.kir", "kir"})
    EXPECT_TRUE(mentions(text(step), {"kernel(", "store"})) << step;
  EXPECT_NE(text("0-traced.kir"), text("kir"));
  if (runs_on("cpu")) {
    EXPECT_EQ(text("3-interleave.kir"), text("kir"));
    EXPECT_TRUE(mentions(text("ll"), {"define"}));
    EXPECT_TRUE(mentions(text("s"), {".globl", "retq"}));
  } else {
    EXPECT_TRUE(mentions(text(runs_on("cuda") ? "cu" : "cl"), {codegen::entry_point}));
  }
  if (device_target().compute_capability > 0) {
    EXPECT_TRUE(mentions(text("ptx"), {".entry"}));
  }
}

TEST(Dump, NeverTakesANameForAPath) {
  const std::vector<std::string> names{
      "../up", "a/b", "..", "", "nul\0after"s, "\xff\n", std::string(5000, 'x')};
  if (is_rerun()) {
    for (int i = 0; i < std::ssize(names); ++i)
      EXPECT_EQ(storing_kernel(names[i], i)->name, names[i]);
    return;
  }
  const TemporaryFolder folder;
  ASSERT_TRUE(rerun({{"KILN_DUMP", folder.path() / "dump"}}).succeeds());
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
  EXPECT_EQ(dumped(folder.path() / "dump").count("0-traced.kir"), names.size());
}

TEST(Dump, ReportsAFolderThatCannotBeWritten) {
  if (is_rerun()) {
    EXPECT_TRUE(throws([] { storing_kernel("any", 1); }, {"KILN_DUMP", "cannot write"}));
    return;
  }
  const TemporaryFolder folder;
  write_file(folder.path() / "file", "");
  EXPECT_TRUE(rerun({{"KILN_DUMP", folder.path() / "file"}}).succeeds());
}

TEST(Dump, KeepsNoHistoryWhenOff) {
  if (!is_rerun()) {
    EXPECT_TRUE(rerun({{"KILN_DUMP", ""}}).succeeds());
    return;
  }
  EXPECT_TRUE(lang::trace("empty", device_target(), 1, [] {}).history.empty());
}

}  // namespace
}  // namespace kiln::test
