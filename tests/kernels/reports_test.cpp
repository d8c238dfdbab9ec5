// What kernels tell the host: failed bounds checks, assertions, text, and KILN_CHECK's findings.
#include <algorithm>
#include <cstdlib>

#include "kernels/support.hpp"
#include "process/child.hpp"

namespace kiln::test {
namespace {

enum Access {
  reads,
  writes,
  vector,
  atomically,
  in_slice,
  slicing,
  shared,
  local,
  constant,
  packed
};

TEST(KernelBounds, EveryKindOfAccessIsSkippedAndReported) {
  const Kernel kernel("bounds",
                      [](Val<int> access, Val<std::int64_t> i, View<int> x, View<int> out) {
                        const auto in_block = shared_array<int>(5);
                        const auto in_thread = local_array<int>(6);
                        KILN_SWITCH(access) {
                          KILN_CASE(reads) { out[0] = x[i]; }
                          KILN_CASE(writes) { x[cast<int>(i)] = 1; }
                          KILN_CASE(vector) { x.store(i, Vec<int>::filled(3, 1)); }
                          KILN_CASE(atomically) { out[0] = atomic_add(x[i], 1); }
                          KILN_CASE(in_slice) { x.slice(1, 2)[i] = 1; }
                          KILN_CASE(slicing) { out[0] = cast<int>(x.slice(2, i).size()); }
                          KILN_CASE(shared) { in_block[i] = 1; }
                          KILN_CASE(local) { out[0] = in_thread[i]; }
                          KILN_CASE(constant) { out[0] = constant_array(std::array{1, 2, 3})[i]; }
                          KILN_CASE(packed) { out[0] = PackedView<4>(x)[i]; }
                        }
                      });
  Buffer<int> guarded(12, 7);
  Buffer<int> out(1, 9);
  const auto is_reported = [&](Access access, std::int64_t i, Words words) {
    return reports<IndexError>(
        [&] { kernel.launch(1, 1, access, i, guarded.span().subspan(4, 4), out); }, words);
  };
  EXPECT_TRUE(is_reported(
      reads, 4, {"kernel bounds", "reports_test.cpp:", "index 4 ", "parameter 3", "size is 4"}));
  EXPECT_TRUE(is_reported(reads, 1LL << 32, {"index 4294967296 "}));
  EXPECT_TRUE(is_reported(reads, INT64_MIN, {"or beyond"}));
  EXPECT_TRUE(is_reported(writes, -1, {"index -1 "}));
  EXPECT_TRUE(is_reported(vector, 2, {"index 4 "}));
  EXPECT_TRUE(is_reported(vector, -1, {"index -1 "}));
  EXPECT_TRUE(is_reported(atomically, 5, {"index 5 "}));
  EXPECT_TRUE(is_reported(in_slice, 2, {"index 2 ", "size is 2"}));
  for (const std::int64_t count : {std::int64_t{3}, std::int64_t{-1}, INT64_MAX})
    EXPECT_TRUE(is_reported(slicing, count, {"a slice", "parameter 3"}));
  EXPECT_TRUE(is_reported(shared, 5, {"the shared array from", "size is 5"}));
  EXPECT_TRUE(is_reported(local, 6, {"the local array from", "size is 6"}));
  EXPECT_TRUE(is_reported(constant, 3, {"the constant array from", "size is 3"}));
  EXPECT_TRUE(is_reported(packed, 32, {"parameter 3"}));
  EXPECT_EQ(guarded.to_vector(), Ints(12, 7));
  EXPECT_EQ(out.to_vector(), Ints{0});

  EXPECT_TRUE(reports<IndexError>([&] { kernel.launch(1, 1, writes, 0, Span<int>(), out); },
                                  {"size is 0"}));
  kernel.launch(1, 1, reads, 3, guarded.span().first(4), out);
  EXPECT_EQ(out.to_vector(), Ints{7});
}

TEST(KernelBounds, ThreadsInRangeCarryOnThroughBarriers) {
  const Kernel kernel("some", [](const TensorView<int>& x, View<int> out) {
    const Val<int> i = thread_index().x;
    const Val<int> value = x(0, i);
    barrier();
    out[i] = value + 1;
  });
  Buffer<int> x(counting(78));
  Buffer<int> out(40);
  EXPECT_TRUE(reports<IndexError>(
      [&] {
        kernel.launch(1, 40, Strided(x.span(), {2, 39}), out);
      },
      {"index 39 ", "axis 1 of parameter 1"}));
  EXPECT_EQ(out.to_vector(), tabulated(40, [](int i) { return i % 39 + 1; }));
}

TEST(KernelBounds, AKernelMayOptOut) {
  if (std::getenv("KILN_CHECK") != nullptr) GTEST_SKIP() << "KILN_CHECK keeps the checks";
  Buffer<int> x(2);
  Kernel("unchecked", [](View<int> out) { out[1] = 5; }, {.bounds_checks = false})
      .launch(1, 1, x.span().first(1));
  EXPECT_EQ(x.to_vector(), (Ints{0, 5}));
}

std::string printed_by(const std::function<void()>& launches) {
  testing::internal::CaptureStdout();
  EXPECT_NO_THROW(launches(); synchronize());
  return testing::internal::GetCapturedStdout();
}

TEST(KernelPrintf, FormatsAsTheHostDoes) {
  const Kernel kernel("formats", [](Val<int> i, Val<float> x) {
    device_printf("%d %u %04x|%-4d|%c %%\n", -i, -i, i, cast<std::int8_t>(-i), i);
    device_printf("%d %lld %lu %d %d\n", cast<std::int64_t>(-i) << 32, i, cast<std::uint64_t>(-i),
                  cast<unsigned>(-i), i > 0);
    device_printf("%.2f %g %e %d\n", x, cast<Float16>(x), cast<BFloat16>(x), 7);
  });
  EXPECT_EQ(printed_by([&] { kernel.launch(1, 1, 65, 1.5F); }),
            "-65 4294967231 0041|-65 |A %\n"
            "-279172874240 65 18446744073709551551 4294967231 1\n"
            "1.50 1.5 1.500000e+00 7\n");
}

TEST(KernelPrintf, LinesStayWholeAndAFloodIsCutShort) {
  const Kernel kernel("lines", [] {
    KILN_IF(global_index().x % 2 == 1) { device_printf("<%d>\n", global_index().x); }
  });
  testing::internal::CaptureStderr();
  const std::string flood = printed_by([&] { kernel.launch(1 << 14, 64); });
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"dropped some output"}));
  EXPECT_TRUE(flood.ends_with(">\n"));

  const std::string text = printed_by([&] { kernel.launch(3, 64); });
  EXPECT_EQ(std::ranges::count(text, '\n'), 96);
  const LaunchGraph graph([&](const Stream&) { kernel.launch(3, 64); });
  EXPECT_EQ(printed_by([&] {
              graph.replay();
              graph.replay();
            }).size(),
            2 * text.size());
  for (int i = 1; i < 192; i += 2) EXPECT_TRUE(mentions(text, {"<" + std::to_string(i) + ">\n"}));
}

TEST(KernelAssertions, NamesAndMessagesStayText) {
  const std::string odd = "\"*/ }\n#error {} \\ ../é'";
  const Kernel kernel(odd + "%s", [&](Val<int> x, View<int> out) {
    device_assert(x > 0, odd + "%n");
    device_printf(odd + "%d", x);
    out[0] = x;
  });
  Buffer<int> out(1);
  EXPECT_EQ(printed_by([&] { kernel.launch(1, 1, 4, out); }), odd + "4");
  testing::internal::CaptureStdout();
  EXPECT_TRUE(reports<KernelError>([&] { kernel.launch(1, 1, -2, out); },
                                   {odd + "%s", "an assertion failed: " + odd + "%n"}));
  EXPECT_EQ(testing::internal::GetCapturedStdout(), odd + "-2");
  EXPECT_EQ(out.to_vector(), Ints{-2});
}

// The setting is read once, so these run in a child process.
class KernelCheck : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("KILN_CHECK") == nullptr || !runs_on("cpu"))
      GTEST_SKIP() << "runs on the CPU with KILN_CHECK=1";
  }

  /// What follows a barrier, before which each thread wrote its own of 128 elements.
  static void run(const std::function<void(const View<int>&, const Val<int>&)>& body) {
    Kernel("checked", [&] {
      const auto shared = shared_array<int>(128);
      shared[thread_index().x] = 1;
      barrier();
      body(shared, thread_index().x);
    }).launch(3, 64);
    synchronize();
  }
};

TEST_F(KernelCheck, FindsRaces) {
  const auto races = [](const std::function<void(const View<int>&, const Val<int>&)>& body) {
    return throws<KernelError>([&] { run(body); }, {"checked", "race", "reports_test.cpp:"});
  };
  using Shared = const View<int>&;
  using Thread = const Val<int>&;
  EXPECT_TRUE(races([](Shared s, Thread i) { s[0] = i; }));
  EXPECT_TRUE(races([](Shared s, Thread i) { s[i / 2] = i; }));
  EXPECT_TRUE(races([](Shared s, Thread i) { s[i] = s[i ^ 1]; }));
  EXPECT_TRUE(races([](Shared s, Thread i) { s[i] = s[63 - i]; }));
  EXPECT_TRUE(races([](Shared s, Thread i) { s[i] = atomic_add(s[0], 1); }));
  EXPECT_TRUE(races([](Shared s, Thread i) { s[64 + i] = s[0] + atomic_add(s[0], 1); }));
  EXPECT_TRUE(races([](Shared s, Thread i) {
    KILN_IF(i == 0) { s[0] = 0; }
    atomic_add(s[0], 1);
  }));
  EXPECT_TRUE(races([](Shared s, Thread i) {
    atomic_add(s[0], 1);
    KILN_IF(i == 63) { s[64] = s[0]; }
  }));
  EXPECT_TRUE(races([](Shared s, Thread i) {
    KILN_IF(i == 0) {
      s[0] = 0;
      atomic_add(s[0], 1);
    }
    KILN_IF(i == 63) { atomic_add(s[0], 1); }
  }));
}

TEST_F(KernelCheck, FindsReadsOfUnwrittenMemory) {
  const auto past_the_end = [](const View<int>& s, const Val<int>& i) {
    KILN_IF(i == 5) { s[i] = s[64]; }
  };
  EXPECT_TRUE(
      throws<KernelError>([&] { run(past_the_end); }, {"no thread has written", "byte 256"}));
  EXPECT_TRUE(throws<KernelError>([] { run([](auto s, auto i) { s[64 + i] += 1; }); },
                                  {"no thread has written"}));
}

TEST_F(KernelCheck, AcceptsWhatThreadsDoWithTheirOwnBytes) {
  EXPECT_NO_THROW(run([](const View<int>& s, const Val<int>& i) {
    s.slice(64, 16).reinterpret<std::uint8_t>()[i] = 1;
    s[i] += 1;
    atomic_add(s[i], 1);
    s[i] *= 2;
    barrier();
    const Val<int> read_by_all = s[64];
    atomic_add(s[0], read_by_all);
    atomic_max(s[0], i);
  }));
}

TEST_F(KernelCheck, KeepsBoundsChecks) {
  Buffer<int> x(2);
  const Kernel kernel("unchecked", [](View<int> out) { out[1] = 5; }, {.bounds_checks = false});
  EXPECT_TRUE(reports<IndexError>([&] { kernel.launch(1, 1, x.span().first(1)); }, {"index 1 "}));
}

TEST(KernelCheckSetting, FindsFaultsAndRaisesNoFalseAlarm) {
  if (!runs_on("cpu")) GTEST_SKIP() << "only the CPU looks for races";
  const Child child("", {{"KILN_CHECK", "1"},
                         {"GTEST_FILTER",
                          "KernelCheck.*:KernelArrays.*:KernelStructs.*:KernelGrids."
                          "Blocks*:KernelAtomics.*32*:KernelCopies.*"},
                         {"GTEST_TOTAL_SHARDS", "1"},
                         {"GTEST_SHARD_INDEX", "0"},
                         {"GTEST_COLOR", "no"}});
  EXPECT_TRUE(child.succeeds({"OK ] KernelCheck.FindsRaces", "OK ] KernelStructs."}));
}

}  // namespace
}  // namespace kiln::test
