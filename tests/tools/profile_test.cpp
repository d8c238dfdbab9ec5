#include <unistd.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "runtime/profile_report.hpp"
#include "tools/support.hpp"

namespace kiln::test {
namespace {

using nlohmann::json;
using namespace std::string_literals;

/// Those with this name or, if it is empty, all.
std::vector<json> slices(const std::string& trace, const std::string& name = "") {
  const json document = json::parse(trace);
  std::vector<json> found;
  for (const json& event : document.at("traceEvents")) {
    if (event.at("ph") == "X" && (name.empty() || event.at("name") == name)) found.push_back(event);
  }
  return found;
}

std::string trace_of(const runtime::ProfileReport& report) {
  std::ostringstream trace;
  report.write_trace(trace);
  return trace.str();
}

TEST(ProfileReport, SortsItsTableByTotal) {
  runtime::ProfileReport report(10);
  const int device = report.add_device("cpu");
  report.add({device, 1}, "rare", 0, 0.002);
  for (int i = 1; i <= 6; ++i) report.add({device, 1}, "usual", i, 0.001);
  EXPECT_EQ(report.table(),
            "     calls     total ms      mean us   share  kernel\n"
            "         6        6.000      1000.00   75.0%  usual\n"
            "         1        2.000      2000.00   25.0%  rare\n");
  EXPECT_EQ(slices(trace_of(report), "rare").at(0).at("dur"), 2000);
  EXPECT_EQ(slices(trace_of(report), "usual").at(0).at("ts"), 1e6);
}

TEST(ProfileReport, CapsTheTraceAndKeepsCounting) {
  runtime::ProfileReport report(3);
  const int device = report.add_device("cpu");
  for (int i = 0; i < 10; ++i) report.add({device, 1}, "step", i, 0.5);
  EXPECT_EQ(slices(trace_of(report)).size(), 3);
  EXPECT_EQ(json::parse(trace_of(report)).at("otherData").at("events_left_out"), 7);
  EXPECT_TRUE(mentions(report.table(), {" 10 ", "5000.000", "capped at 3", "last 7"}));
}

TEST(ProfileReport, TakesAnyBytesAsAName) {
  runtime::ProfileReport report(10);
  const int device = report.add_device("\xc3");
  for (const std::string& name : {R"("q\)"s, "a\0\n"s, "bad\xff"s, "{}"s, std::string(9999, 'x')})
    report.add({device, 1}, name, 0, 1);
  for (const std::string& name :
       {R"("q\)"s, "a??"s, "bad\uFFFD"s, "{}"s, std::string(200, 'x') + "..."})
    EXPECT_EQ(slices(trace_of(report), name).size(), 1) << name;
  EXPECT_EQ(std::ranges::count(report.table(), '\n'), 6);
}

class Profile : public testing::Test {
 protected:
  Child profiled() const { return rerun({{"KILN_PROFILE", path}}); }
  std::vector<json> named(const std::string& name) const { return slices(read_file(path), name); }

  TemporaryFolder folder;
  fs::path path = folder.path() / "trace.json";
};

TEST_F(Profile, TimesEveryLaunchCopyAndFillOnItsStream) {
  if (is_rerun()) {
    const Stream side(default_device());
    Buffer<int> a(std::vector<int>(1 << 20, 1));
    Buffer<int> b(a.size(), uninitialized);
    fill(b.span(), 0, side);
    copy(a.span(), b.span(), side);
    EXPECT_EQ(b.to_vector().back(), 1);
    const std::array arguments{a.span().region().block->address};
    runtime::Launch launch{storing_kernel("store", 7), 1, 1, arguments};
    for (int i = 0; i < 200; ++i) current_stream().timeline().queue().launch(launch);
    launch.name = "renamed";
    current_stream().timeline().queue().launch(launch);
    EXPECT_EQ(a.to_vector()[0], 7);
    return;
  }
  ASSERT_TRUE(profiled().succeeds({"calls", " 200 ", "store"}));
  const std::vector<json> launches = named("store");
  ASSERT_EQ(launches.size(), 200);
  for (std::size_t i = 1; i < launches.size(); ++i)
    EXPECT_GE(launches[i].at("ts"), launches[i - 1].at("ts"));
  for (const char* name : {"renamed", "[upload]", "[fill]", "[copy]"})
    ASSERT_EQ(named(name).size(), 1) << name;
  EXPECT_EQ(named("[download]").size(), 2);
  EXPECT_GT(named("[copy]")[0].at("dur"), 0);
  EXPECT_EQ(named("[copy]")[0].at("tid"), named("[fill]")[0].at("tid"));
  EXPECT_NE(named("[copy]")[0].at("tid"), launches[0].at("tid"));
}

TEST_F(Profile, ShowsEachReplayOfAPlanOrAGraph) {
  if (is_rerun()) {
    Tensor x = asarray({1.0f, 2.0f});
    for (int i = 0; i < 17; ++i) eval(x = x + 1);
    EXPECT_TRUE(holds(x, {18, 19}));
    Buffer<int> buffer(100, uninitialized);
    const LaunchGraph graph([&](const Stream& stream) { fill(buffer.span(), 3, stream); });
    for (int i = 0; i < 23; ++i) graph.replay();
    EXPECT_EQ(buffer.to_vector()[99], 3);
    return;
  }
  ASSERT_TRUE(profiled().succeeds({"  17  "}));
  EXPECT_GE(named(runs_on("cuda") ? "LaunchGraph" : "[fill]").size(), 23);
}

TEST_F(Profile, IncludesWorkThatIsQueuedAtExit) {
  ASSERT_TRUE(Child("globals", {{"KILN_PROFILE", path}}).succeeds({"wrote the trace"}));
  const auto is_launch = [](const json& slice) {
    return slice.at("name").get<std::string>()[0] != '[';
  };
  EXPECT_EQ(std::ranges::count_if(named(""), is_launch), 3);
}

TEST_F(Profile, SurvivesAnExitWhileTheDriverCompiles) {
  if (is_rerun()) {
    std::thread([] { eval(contiguous(ones({1 << 22}))); }).join();
    return;
  }
  ASSERT_TRUE(rerun({{"KILN_PROFILE", path}, {"POCL_CACHE_DIR", folder.path()}}).succeeds());
  EXPECT_EQ(named("map").size(), 1);
}

TEST_F(Profile, GivesUpOnWorkThatNeverFinishes) {
  if (!runs_on("cpu")) GTEST_SKIP() << "a driver's own exit may wait for its queues";
  if (is_rerun()) {
    const Stream stream(default_device());
    Buffer<int> buffer(100, uninitialized, {stream});
    stream.call([] { std::this_thread::sleep_for(std::chrono::minutes(1)); });
    fill(buffer.span(), 1, stream);
    return;
  }
  ASSERT_TRUE(profiled().succeeds({"unfinished at exit: 1."}));
  EXPECT_TRUE(named("[fill]").empty());
}

TEST_F(Profile, IsNotWrittenByAForkedChild) {
  if (!runs_on("cpu")) GTEST_SKIP() << "drivers do not survive a fork";
  if (is_rerun()) {
    const Buffer<int> before(10);
    const pid_t child = fork();
    if (child == 0) {
      const int value = Buffer<int>(10, 0, {Stream(default_device())}).to_vector()[0];
      std::exit(value);
    }
    EXPECT_TRUE(exits_cleanly(child));
    EXPECT_EQ(fs::file_size(std::getenv("KILN_PROFILE")), 0);
    return;
  }
  ASSERT_TRUE(profiled().succeeds());
  EXPECT_EQ(named("").size(), 1);
}

TEST_F(Profile, RefusesAnUnwritablePathAtTheStart) {
  const std::string missing = folder.path() / "missing" / "trace.json";
  const testing::AssertionResult result =
      Child("open-device", {{"KILN_PROFILE", missing}}).succeeds();
  EXPECT_TRUE(mentions(result.message(), {"exit status 1", "KILN_PROFILE: cannot write", missing}));
}

}  // namespace
}  // namespace kiln::test
