#include "backends/local/cgroups.h"

#include <gtest/gtest.h>

#include "backends/local/testing/scratch_folder.h"

namespace berth::backends::local {
namespace {

TEST(Cgroups, V2TakesTheLeastOnTheWayToTheRoot) {
  const ScratchFolder mount;
  mount.Write("slice/cpu.max", "150000 100000\n");
  mount.Write("slice/memory.max", "max\n");
  mount.Write("slice/unit/cpu.max", "max 100000\n");
  mount.Write("slice/unit/memory.max", "4096\n");
  mount.Write("other/memory.max", "1\n");
  const Cgroups found = ReadCgroups(
      "0::/slice/unit\n",
      fmt::format("30 24 0:26 / {} rw,nosuid shared:4 - cgroup2 cgroup2 rw\n", mount.path()));
  EXPECT_EQ(found.cpu_milli, 1500);
  EXPECT_EQ(found.memory_bytes, 4096);
  EXPECT_EQ(found.memory_folder, mount.path() + "/slice/unit");
}

TEST(Cgroups, V1InAContainerThatSeesOnlyItsOwnPart) {
  const ScratchFolder mount;
  mount.Write("cpu/cpu.cfs_quota_us", "25000\n");
  mount.Write("cpu/cpu.cfs_period_us", "50000\n");
  mount.Write("cpu/inner/cpu.cfs_quota_us", "-1\n");
  mount.Write("cpu/inner/cpu.cfs_period_us", "100000\n");
  mount.Write("memory/memory.limit_in_bytes", "8192\n");
  const Cgroups found =
      ReadCgroups("5:cpuset:/\n4:memory:/docker/a\n3:cpu,cpuacct:/docker/a/inner\n0::/\n",
                  fmt::format("1 0 0:1 / {0}/unified rw - cgroup2 cgroup2 rw\n"
                              "2 0 0:2 / {0}/cpuset rw - cgroup cgroup rw,cpuset\n"
                              "3 0 0:3 /docker/a {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                              "4 0 0:4 /docker/a {0}/memory rw - cgroup cgroup rw,memory\n",
                              mount.path()));
  EXPECT_EQ(found.cpu_milli, 500);
  EXPECT_EQ(found.memory_bytes, 8192);
  EXPECT_EQ(found.memory_folder, mount.path() + "/memory");
}

TEST(Cgroups, NoneMounted) {
  const Cgroups found = ReadCgroups("0::/a\n", "1 0 8:1 / / rw - ext4 /dev/sda rw\n");
  EXPECT_FALSE(found.cpu_milli || found.memory_bytes);
  EXPECT_EQ(found.memory_folder, "");
}

}  // namespace
}  // namespace berth::backends::local
