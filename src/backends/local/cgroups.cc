#include "backends/local/cgroups.h"

#include <algorithm>
#include <vector>

#include "base/files.h"
#include "base/quantity.h"
#include "base/text.h"

namespace berth::backends::local {
namespace {

bool Lists(std::string_view list, std::string_view word) {
  return std::ranges::count(Split(list, ','), word) > 0;
}

// Lines are "ID:CONTROLLERS:PATH". That of v2 has no controllers.
std::optional<std::string_view> OwnPath(std::string_view membership, std::string_view controller) {
  for (const std::string_view line : Split(membership, '\n')) {
    const auto fields = Split(line, ':');
    if (fields.size() >= 3 && Lists(fields[1], controller)) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

// The process's own folder, then those above it as far as they are mounted.
std::vector<std::string> Folders(std::string_view membership, std::string_view mounts,
                                 std::string_view controller) {
  const auto v1_path = OwnPath(membership, controller);
  const auto path = v1_path ? v1_path : OwnPath(membership, "");
  if (!path) return {};
  // Lines are "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS".
  for (const std::string_view line : Split(mounts, '\n')) {
    const auto fields = Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (v1_path ? type != "cgroup" || !Lists(fields.back(), controller) : type != "cgroup2")
      continue;
    const std::string_view root = fields[3];
    if (!path->starts_with(root)) continue;
    std::vector<std::string> folders = {std::string(fields[4])};
    for (const std::string_view part : Split(path->substr(root.size()), '/')) {
      if (!part.empty()) folders.insert(folders.begin(), fmt::format("{}/{}", folders[0], part));
    }
    return folders;
  }
  return {};
}

// Nothing for "max" and -1, which mean no limit.
std::optional<int64_t> Amount(const std::string& path, size_t word = 0) {
  const std::string text = ReadFile(path).value_or("");
  const auto words = Split(Trim(text), ' ');
  const auto number = word < words.size() ? ParseNumber<int64_t>(words[word]) : std::nullopt;
  return number > 0 ? number : std::nullopt;
}

std::optional<int64_t> CpuMilli(std::optional<int64_t> quota, std::optional<int64_t> period) {
  if (!quota || !period) return std::nullopt;
  return *quota * kMilli / *period;
}

void Lower(std::optional<int64_t>& limit, std::optional<int64_t> other) {
  if (other && (!limit || other < limit)) limit = other;
}

}  // namespace

Cgroups ReadCgroups(std::string_view membership, std::string_view mounts) {
  Cgroups cgroups;
  for (const std::string& folder : Folders(membership, mounts, "cpu")) {
    Lower(cgroups.cpu_milli, CpuMilli(Amount(folder + "/cpu.max"), Amount(folder + "/cpu.max", 1)));
    Lower(cgroups.cpu_milli,
          CpuMilli(Amount(folder + "/cpu.cfs_quota_us"), Amount(folder + "/cpu.cfs_period_us")));
  }
  for (const std::string& folder : Folders(membership, mounts, "memory")) {
    if (cgroups.memory_folder.empty()) cgroups.memory_folder = folder;
    Lower(cgroups.memory_bytes, Amount(folder + "/memory.max"));
    Lower(cgroups.memory_bytes, Amount(folder + "/memory.limit_in_bytes"));
  }
  return cgroups;
}

}  // namespace berth::backends::local
