#include "sim/alibaba.h"

#include <array>

#include "base/quantity.h"

namespace berth::sim {
namespace {

using enum CsvColumn::Kind;

constexpr auto kPodColumns = std::to_array<CsvColumn>({
    {"name"},
    {"cpu_milli", kCount},
    {"memory_mib", kCount},
    {"num_gpu", kCount},
    {"gpu_milli", kCount},
    {.name = "gpu_spec", .optional = true},
    {.name = "creation_time", .kind = kTime, .optional = true},
    {.name = "deletion_time", .kind = kTime, .optional = true},
});
constexpr auto kNodeColumns = std::to_array<CsvColumn>({
    {"sn"},
    {"cpu_milli", kCount},
    {"memory_mib", kCount},
    {"gpu", kCount},
    {.name = "model", .optional = true},
});

constexpr int64_t kMebibyte = int64_t{1} << 20;
constexpr int64_t kMostMebibytes = int64_t{1} << 32;

Result<v1::Role> ReadRole(const CsvRow& row) {
  BERTH_ASSIGN(const int64_t cpu_milli, row.Whole("cpu_milli", kMostCpus * kMilli));
  BERTH_ASSIGN(const int64_t memory_mib, row.Whole("memory_mib", kMostMebibytes));
  BERTH_ASSIGN(const int64_t gpus, row.Whole("num_gpu", kMostGpusPerNode));
  v1::Role role;
  role.set_cpu(fmt::format("{}m", cpu_milli));
  if (memory_mib > 0) role.set_memory(fmt::format("{}Mi", memory_mib));
  if (gpus == 0) return role;

  BERTH_ASSIGN(const int64_t gpu_milli, row.Whole("gpu_milli", kMilli));
  if (gpu_milli == 0 || (gpus > 1 && gpu_milli < kMilli)) {
    return InField<v1::Role>("gpu_milli",
                             Invalid("with num_gpu at {}, this must be {}, not {}", gpus,
                                     gpus > 1 ? "1000" : "from 1 to 1000", gpu_milli));
  }
  role.set_gpus(fmt::format("{}m", gpus * gpu_milli));
  const std::string_view models = row.Optional("gpu_spec");
  if (!models.empty()) role.add_gpu_type(std::string(models));
  return role;
}

Result<> ReadTimes(const CsvRow& row, TraceJob& job) {
  BERTH_ASSIGN(job.submit, row.Moment("creation_time"));
  BERTH_ASSIGN(const Time deleted, row.Moment("deletion_time"));
  job.run_time = deleted - job.submit;
  if (job.run_time >= Duration::zero() && job.run_time <= kLongestRun) return {};
  return InField<void>("deletion_time",
                       Invalid("this is {} the pod's creation_time",
                               deleted < job.submit ? "before" : "over 100 years after"));
}

Result<> ReadPod(const CsvRow& row, Mode mode, Trace& trace) {
  TraceJob job{.user = "alibaba"};
  BERTH_ASSIGN(job.id, row.Text("name"));
  BERTH_ASSIGN(*job.spec.add_roles(), ReadRole(row));
  if (mode == Mode::kTimed) {
    if (row.Optional("deletion_time").empty()) {
      Drop(trace.dropped, kNotEnded, job.id);
      return {};
    }
    BERTH_TRY(ReadTimes(row, job));
  }
  trace.jobs.push_back(std::move(job));
  return {};
}

Result<> ReadNode(const CsvRow& row, Cluster& cluster) {
  BERTH_ASSIGN(const std::string_view name, row.Text("sn"));
  BERTH_ASSIGN(const int64_t cpu_milli, row.Whole("cpu_milli", kMostCpus * kMilli));
  BERTH_ASSIGN(const int64_t memory_mib, row.Whole("memory_mib", kMostMebibytes));
  BERTH_ASSIGN(const int64_t gpus, row.Whole("gpu", kMostGpusPerNode));
  internal::Node node;
  node.set_name(std::string(name));
  (*node.mutable_resources())[std::string(kCpu)] = cpu_milli;
  (*node.mutable_resources())[std::string(kMemory)] = memory_mib * kMebibyte;
  while (node.gpus_size() < gpus) node.add_gpus(std::string(row.Optional("model")));
  return InField("sn", cluster.Add(std::move(node)));
}

}  // namespace

const CsvLayout kAlibabaPods{"an Alibaba pod list", kPodColumns};
const CsvLayout kAlibabaNodes{"an Alibaba node list", kNodeColumns};

Result<Trace> ReadAlibabaPods(const CsvTable& table, Mode mode) {
  const bool has_times = table.Has("creation_time") && table.Has("deletion_time");
  Trace trace{.format = "alibaba"};
  BERTH_TRY(table.ForEachRow([&](const CsvRow& row) -> Result<> {
    if (mode == Mode::kFill || has_times) return ReadPod(row, mode, trace);
    return Invalid(
        "a replay in time needs the columns creation_time and deletion_time: add them, or give "
        "--fill to offer the pods in file order");
  }));
  return trace;
}

Result<> ReadAlibabaNodes(const CsvTable& table, Cluster& cluster) {
  return table.ForEachRow([&](const CsvRow& row) { return ReadNode(row, cluster); });
}

}  // namespace berth::sim
