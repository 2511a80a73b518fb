#include "backends/local/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/local/cgroups.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"

namespace berth::backends::local {
namespace {

int64_t CountCores() {
  std::array<cpu_set_t, 8> allowed{};  // one holds only 1,024 cores
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) {
    return sysconf(_SC_NPROCESSORS_ONLN);
  }
  return CPU_COUNT_S(sizeof allowed, allowed.data());
}

// Each takes two descriptors. Half are left for clients and the store.
int64_t CountReplicaSlots() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int64_t>(files.rlim_cur / 4);
}

struct ListedGpu {
  std::string_view index;
  std::string_view uuid;
  std::string_view product;
};

std::vector<ListedGpu> ParseListing(std::string_view listing) {
  std::vector<ListedGpu> listed;
  for (const std::string_view line : Split(listing, '\n')) {
    const auto fields = Split(line, ',');
    // Warnings come on standard output too.
    if (fields.size() < 3 || !ParseNumber<uint32_t>(fields[0])) continue;
    listed.push_back(
        {fields[0], Trim(fields[1]), Trim(line.substr(fields[0].size() + fields[1].size() + 2))});
  }
  return listed;
}

std::string ListGpus(Duration timeout) {
  const auto output = RunProcess(
      {.argv = {"nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"}}, timeout);
  if (output && output->exit_code == 0) return output->out;
  if (!output && output.error().code == ErrorCode::kNotFound) return "";
  LogWarning("found no GPUs: {}. Restart the server once that is mended, or set machine.gpus",
             output ? fmt::format("nvidia-smi exited with {}: {}", output->exit_code,
                                  Printable(Trim(output->out + output->err)))
                    : output.error().message);
  return "";
}

}  // namespace

std::string Gpus::Id(size_t device) const {
  if (device < ids.size()) return ids[device];
  size_t unused = 0;
  for (const std::string& id : ids) {
    if (const auto index = ParseNumber<size_t>(id)) unused = std::max(unused, *index + 1);
  }
  return std::to_string(unused + device - ids.size());
}

Machine FindMachine() {
  const Cgroups cgroups = ReadCgroups(ReadFile("/proc/self/cgroup").value_or(""),
                                      ReadFile("/proc/self/mountinfo").value_or(""));
  const int64_t cpu_milli = CountCores() * kMilli;
  const int64_t memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  utsname system{};
  uname(&system);
  return {.name = ToLower(Printable(system.nodename)),
          .cpu_milli = std::min(cpu_milli, cgroups.cpu_milli.value_or(cpu_milli)),
          .memory_bytes = std::min(memory_bytes, cgroups.memory_bytes.value_or(memory_bytes)),
          .cgroup = cgroups.memory_folder,
          .max_replicas = CountReplicaSlots()};
}

Gpus FindGpus(Duration timeout) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return ParseGpus(ListGpus(timeout),
                   visible != nullptr ? std::optional<std::string_view>(visible) : std::nullopt);
}

Gpus ParseGpus(std::string_view listing, std::optional<std::string_view> visible) {
  const std::vector<ListedGpu> listed = ParseListing(listing);
  std::vector<std::string_view> wanted;
  if (visible) {
    wanted = Split(*visible, ',');
  } else {
    for (const ListedGpu& gpu : listed) wanted.push_back(gpu.index);
  }

  Gpus gpus{.present = !listed.empty()};
  for (std::string_view id : wanted) {
    id = Trim(id);
    const auto gpu = std::ranges::find_if(listed, [&](const ListedGpu& candidate) {
      return id == candidate.index || (id.starts_with("GPU-") && candidate.uuid.starts_with(id));
    });
    const bool known = gpu != listed.end();
    if (known) id = gpu->index;
    // As in CUDA, the first entry that names no new device ends the list.
    const bool plausible = id.starts_with("MIG-") ||
                           (listed.empty() && (id.starts_with("GPU-") || ParseNumber<size_t>(id)));
    if ((!known && !plausible) || std::ranges::count(gpus.ids, id) > 0) break;
    gpus.ids.emplace_back(id);
    if (gpus.present) gpus.products.push_back(known ? Printable(gpu->product) : "");
  }
  return gpus;
}

internal::Node DescribeNode(const Machine& machine, const v1::MachineConfig& overrides) {
  internal::Node node;
  node.set_name(overrides.has_name() ? overrides.name() : machine.name);
  auto& labels = *node.mutable_labels();
  labels["kubernetes.io/hostname"] = node.name();
  for (const auto& [key, value] : overrides.labels()) labels[key] = value;

  auto& resources = *node.mutable_resources();
  resources[std::string(kCpu)] = ParseMilli(overrides.cpu()).value_or(machine.cpu_milli);
  resources[std::string(kMemory)] = ParseBytes(overrides.memory()).value_or(machine.memory_bytes);
  resources[std::string(kPods)] = machine.max_replicas;
  for (const auto& [name, amount] : overrides.resources()) {
    resources[name] = ParseAmount(name, amount).value_or(0);
  }

  std::vector<std::string> products = machine.gpus.products;
  const int types = overrides.gpu_type_size();
  if (overrides.has_gpus()) {
    products.resize(overrides.gpus());
  } else if (types > 1) {
    products.resize(types);
  }
  for (int i = 0; i < std::ssize(products); ++i) {
    node.add_gpus(types == 1 ? overrides.gpu_type(0)
                             : (i < types ? overrides.gpu_type(i) : products[i]));
  }
  return node;
}

}  // namespace berth::backends::local
