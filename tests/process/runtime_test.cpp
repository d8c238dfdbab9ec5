#include <unistd.h>

#include "process/child.hpp"
#include "support/streams.hpp"

namespace kiln::test {
namespace {

using Ints = std::vector<int>;

TEST(Process, ExitsCleanlyWithRuntimeObjectsInGlobals) {
  EXPECT_TRUE(Child("runtime-globals").succeeds());
}

TEST(Process, ExitsCleanlyWhileStreamsAreBusy) { EXPECT_TRUE(Child("busy-streams").succeeds()); }

/// `check` is true in a forked child, in which a hang is a failure.
testing::AssertionResult in_forked_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child != 0) return exits_cleanly(child);
  alarm(30);
  try {
    _exit(check() ? EXIT_SUCCESS : EXIT_FAILURE);
  } catch (...) {
    _exit(EXIT_FAILURE);
  }
}

TEST(ProcessFork, ACpuStreamWorksInTheChild) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads after a fork";
#endif
  const Stream stream{Device("cpu")};
  Buffer<int> buffer(1 << 20, 1, stream);
  stream.synchronize();
  EXPECT_TRUE(in_forked_child([&] {
    bool has_run = false;
    fill(buffer.span(), 2, stream);
    stream.call([&] { has_run = true; });
    stream.synchronize();
    return has_run && buffer.to_vector() == Ints(1 << 20, 2);
  }));
  EXPECT_EQ(buffer.to_vector(), Ints(1 << 20, 1));
}

TEST(ProcessFork, UnfinishedWorkIsAPromptErrorInTheChild) {
  const Stream stream(default_device());
  Buffer<int> buffer(4, stream);
  fill(buffer.span(), 1);
  Stall stall(stream);
  fill(buffer.span(), 2, stream);
  const Event event = stream.record();
  EXPECT_TRUE(in_forked_child([&] {
    return throws<DeviceError>([&] { stream.synchronize(); }, {"fork"}) &&
           throws<DeviceError>([&] { event.synchronize(); }, {"fork"}) &&
           throws<DeviceError>([&] { buffer.to_vector(); }, {"fork"});
  }));
  stall.release();
  EXPECT_EQ(buffer.to_vector(), Ints(4, 2));
}

TEST(ProcessFork, TheChildDropsWhatItInheritedAndUsesTheCpu) {
  auto stream = std::make_unique<Stream>(default_device());
  auto buffer = std::make_unique<Buffer<int>>(4, *stream);
  auto event = std::make_unique<Event>(stream->record());
  auto graph = std::make_unique<LaunchGraph>([&](const Stream& s) { fill(buffer->span(), 1, s); });
  stream->synchronize();
  const Device cpu("cpu");
  EXPECT_TRUE(in_forked_child([&] {
    graph = nullptr;
    event = nullptr;
    buffer = nullptr;
    stream = nullptr;
    synchronize();
    return Buffer<int>(2, 3, cpu).to_vector() == Ints(2, 3);
  }));
}

}  // namespace
}  // namespace kiln::test
