#include "worker/machine.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "os/file.h"
#include "scratch.h"
#include "taskbag/error.h"
#include "worker/oom_kills.h"

namespace taskbag::worker {
namespace {

class FakeMachine : public testing::Test {
 protected:
  void write(const std::string& name, std::string_view text) const {
    const std::filesystem::path path = root.path() / name;
    std::filesystem::create_directories(path.parent_path());
    os::write_all(os::open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), text, name);
  }

  std::string usable() const { return usable_resources(machine).describe(); }

  Scratch root;
  Machine machine{.root = root.path(), .cores = 16, .memory = 64 * GiB};
};

TEST_F(FakeMachine, IsUsedWholeWhenNothingLimitsIt) { EXPECT_EQ(usable(), "16 cores, 64G memory"); }

TEST_F(FakeMachine, ObeysTheTightestLimitAlongACgroup2Path) {
  write("proc/self/cgroup", "0::/a/b:c\n");
  write("sys/fs/cgroup/a/b:c/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/a/b:c/memory.max", "2147483648\n");
  write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/a/memory.max", "max\n");
  EXPECT_EQ(usable(), "3 cores, 2G memory");
}

TEST_F(FakeMachine, ObeysCgroup1EvenWhereAContainerHidesThePath) {
  write("proc/self/cgroup", "5:cpuset:/x\n4:memory:/job\n2:cpu,cpuacct:/docker/abc\n0::/\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1073741824\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(usable(), "2 cores, 1G memory");
}

TEST_F(FakeMachine, ObeysSlurm) {
  machine.variables = {{"SLURM_CPUS_ON_NODE", "8"}, {"SLURM_MEM_PER_NODE", "0"}};
  EXPECT_EQ(usable(), "8 cores, 64G memory");
  machine.variables = {{"SLURM_CPUS_ON_NODE", "8"}, {"SLURM_CPUS_PER_TASK", "4"}, {"SLURM_MEM_PER_CPU", "512"}};
  EXPECT_EQ(usable(), "4 cores, 2G memory");
}

TEST_F(FakeMachine, HasTheGpusThatAreVisible) {
  for (const char* device : {"dev/nvidia0", "dev/nvidia1", "dev/nvidiactl", "dev/nvidia-uvm"}) write(device, "");
  EXPECT_EQ(usable_resources(machine)["gpus"], 2);
  EXPECT_EQ(gpu_ids(machine, 2), (std::vector<std::string>{"0", "1"}));
  machine.variables["SLURM_JOB_ID"] = "7";
  EXPECT_EQ(usable_resources(machine)["gpus"], 0);
  machine.variables.erase("SLURM_JOB_ID");
  for (const char* none : {"", "-1", "NoDevFiles"}) {
    machine.variables["CUDA_VISIBLE_DEVICES"] = none;
    EXPECT_EQ(usable_resources(machine)["gpus"], 0) << none;
  }
  machine.variables["CUDA_VISIBLE_DEVICES"] = "3, GPU-1f,5";
  EXPECT_EQ(usable_resources(machine)["gpus"], 3);
  EXPECT_EQ(gpu_ids(machine, 2), (std::vector<std::string>{"3", "GPU-1f"}));
  EXPECT_THROW(gpu_ids(machine, 4), Error);
}

TEST_F(FakeMachine, ExplainsOneDeathByEachOomKillInItsOwnCgroup) {
  write("proc/self/cgroup", "0::/a\n");
  write("proc/vmstat", "oom_kill 50\n");
  write("sys/fs/cgroup/a/memory.events", "oom 9\noom_kill 4\noom_group_kill 0\n");
  OomKills kills(root.path());
  const std::int64_t before = kills.recent_count();
  EXPECT_FALSE(kills.claim_one_since(before));
  write("sys/fs/cgroup/a/memory.events", "oom 9\noom_kill 5\noom_group_kill 0\n");
  EXPECT_TRUE(kills.claim_one_since(before));
  EXPECT_FALSE(kills.claim_one_since(before));
}

TEST_F(FakeMachine, CountsOomKillsForTheWholeHostWithoutCgroups) {
  write("proc/vmstat", "pgfault 7\noom_kill 50\n");
  EXPECT_EQ(OomKills(root.path()).recent_count(), 50);
}

}  // namespace
}  // namespace taskbag::worker
