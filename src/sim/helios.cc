#include "sim/helios.h"

#include <array>
#include <set>

#include "schema/names.h"

namespace berth::sim {
namespace {

using enum CsvColumn::Kind;

constexpr auto kJobColumns = std::to_array<CsvColumn>({
    {"job_id"},
    {"user"},
    {"vc"},
    {"gpu_num", kCount},
    {"submit_time", kTime},
    {"duration", kTime},
});
constexpr auto kVcColumns = std::to_array<CsvColumn>({{"vc"}, {"nodes", kCount}});

constexpr int64_t kGpusPerNode = 8;

Result<std::string> ReadVc(const CsvRow& row) {
  BERTH_ASSIGN(const std::string_view vc, row.Text("vc"));
  BERTH_TRY(InField("vc", schema::CheckName(vc)));
  return std::string(vc);
}

void AddRole(const char* name, int64_t replicas, int64_t gpus, v1::JobSpec& spec) {
  if (replicas == 0 || gpus == 0) return;
  v1::Role& role = *spec.add_roles();
  role.set_name(name);
  role.set_replicas(replicas);
  role.set_gpus(std::to_string(gpus));
}

Result<> ReadJob(const CsvRow& row, Trace& trace) {
  TraceJob job;
  BERTH_ASSIGN(job.id, row.Text("job_id"));
  BERTH_ASSIGN(job.user, row.Text("user"));
  BERTH_ASSIGN(*job.spec.mutable_queue(), ReadVc(row));
  BERTH_ASSIGN(const int64_t gpus, row.Whole("gpu_num", kMostNodes * kGpusPerNode));
  BERTH_ASSIGN(job.submit, row.Moment("submit_time"));
  BERTH_ASSIGN(job.run_time, row.Seconds("duration", kLongestRun));
  AddRole("whole", gpus / kGpusPerNode, kGpusPerNode, job.spec);
  AddRole("rest", 1, gpus % kGpusPerNode, job.spec);
  if (gpus == 0) {
    Drop(trace.dropped, kNoSize, job.id);
  } else {
    trace.jobs.push_back(std::move(job));
  }
  return {};
}

}  // namespace

const CsvLayout kHeliosJobs{"a Helios job log", kJobColumns};
const CsvLayout kHeliosVcs{"a list of Helios' virtual clusters", kVcColumns};

Result<Trace> ReadHeliosJobs(const CsvTable& table) {
  Trace trace{.format = "helios"};
  BERTH_TRY(table.ForEachRow([&](const CsvRow& row) { return ReadJob(row, trace); }));
  return trace;
}

Result<> ReadHeliosVcs(const CsvTable& table, Cluster& cluster) {
  cluster.has_virtual_clusters = true;
  std::set<std::string> seen;
  return table.ForEachRow([&](const CsvRow& row) -> Result<> {
    BERTH_ASSIGN(const std::string vc, ReadVc(row));
    BERTH_ASSIGN(const int64_t count, row.Whole("nodes", kMostNodes));
    if (!seen.insert(vc).second) {
      return InField<void>("vc", Invalid("{} is listed twice: remove one row", vc));
    }
    internal::Node node;
    (*node.mutable_labels())[kVcLabel] = vc;
    while (node.gpus_size() < kGpusPerNode) node.add_gpus();
    return InField("nodes", cluster.AddAlike(node, vc, count));
  });
}

}  // namespace berth::sim
