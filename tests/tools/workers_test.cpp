#include "backend/cpu/workers.hpp"

#include <sched.h>

#include <ctime>
#include <thread>

#include "backend/cpu/cgroup.hpp"
#include "tools/support.hpp"

namespace kiln::test {
namespace {

class Cgroup : public testing::Test {
 protected:
  void put(const std::string& path, std::string_view text) const {
    write_file(root.path() / path, text);
  }
  void put_v1_quota(const std::string& group, std::string_view quota) const {
    put(group + "/cpu.cfs_quota_us", quota);
    put(group + "/cpu.cfs_period_us", "100000\n");
  }
  std::optional<int> limit() const { return cpu::cgroup_cpu_limit(root.path()); }

  TemporaryFolder root;
};

TEST_F(Cgroup, V2TakesTheTightestAncestorRoundedUp) {
  put("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  put("proc/self/cgroup", "0::/a/b:x/c\n");
  put("sys/fs/cgroup/a/b:x/c/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/sibling/cpu.max", "100000 100000\n");
  EXPECT_EQ(limit(), std::nullopt);
  put("sys/fs/cgroup/a/b:x/cpu.max", "400000 50000\n");
  EXPECT_EQ(limit(), 8);
  put("sys/fs/cgroup/a/cpu.max", "210000 100000\n");
  EXPECT_EQ(limit(), 3);
  put("sys/fs/cgroup/cpu.max", "1000 100000\n");
  EXPECT_EQ(limit(), 1);
}

TEST_F(Cgroup, V1FindsTheCpuControllerAmongOthers) {
  put("proc/self/mountinfo",
      "1 0 0:1 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
      "2 0 0:2 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
      "3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw\n");
  put("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/job/task\n0::/\n");
  put_v1_quota("cg/cpu,cpuacct/other", "100000\n");
  put_v1_quota("cg/cpu,cpuacct/job/task", "-1\n");
  EXPECT_EQ(limit(), std::nullopt);
  put_v1_quota("cg/cpu,cpuacct/job", "150000\n");
  EXPECT_EQ(limit(), 2);
}

TEST_F(Cgroup, FollowsAContainersMount) {
  put("proc/self/mountinfo", "2 0 0:2 /docker/id /my\\040groups ro - cgroup cgroup rw,cpu\n");
  put("proc/self/cgroup", "2:cpu:/docker/id\n");
  put_v1_quota("my groups", "400000\n");
  EXPECT_EQ(limit(), 4);
  put("proc/self/cgroup", "2:cpu:/docker/elsewhere\n");
  EXPECT_EQ(limit(), std::nullopt);
}

TEST_F(Cgroup, TakesMissingOrOddFilesAsNoLimit) {
  EXPECT_EQ(limit(), std::nullopt);
  put("proc/self/mountinfo", "odd\n - \n1 0 0:1 / /cg rw - cgroup2 none rw\n");
  put("proc/self/cgroup", "0::/\n");
  for (const char* text : {"", "text", "100000", "100000 0", "9223372036854775807 1"}) {
    put("cg/cpu.max", text);
    EXPECT_EQ(limit(), std::nullopt) << text;
  }
}

TEST(Workers, AreNoMoreThanAffinityAllows) {
  if (is_rerun()) {
    EXPECT_EQ(cpu::thread_count(), 1);
    return;
  }
  // On a thread of its own, whose affinity only the child inherits.
  std::thread([] {
    cpu_set_t one{};
    const int current = sched_getcpu();
    CPU_SET(current, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_TRUE(rerun({{"KILN_DEVICE", "cpu"}, {"KILN_THREADS", ""}}).succeeds());
  }).join();
}

TEST(Workers, UseNoCpuWhenIdle) {
  if (!is_rerun()) {
    EXPECT_TRUE(rerun({{"KILN_DEVICE", "cpu"}, {"KILN_THREADS", "4"}}).succeeds());
    return;
  }
  EXPECT_TRUE(holds(sum(contiguous(ones({1 << 22}))), {1 << 22}));
  ASSERT_GE(std::distance(fs::directory_iterator("/proc/self/task"), {}), 4);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 200);
}

}  // namespace
}  // namespace kiln::test
