#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace berth::backends::local {

// What a process's cgroups, v1 or v2, allow it: the least along the way to the root.
struct Cgroups {
  std::optional<int64_t> cpu_milli;
  std::optional<int64_t> memory_bytes;
  // Its own memory cgroup; empty if that is not mounted.
  std::string memory_folder;
};

// From the text of /proc/PID/cgroup and /proc/PID/mountinfo.
Cgroups ReadCgroups(std::string_view membership, std::string_view mounts);

}  // namespace berth::backends::local
