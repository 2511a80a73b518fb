#include "sim/history.h"

#include <algorithm>
#include <cmath>

#include "base/quantity.h"
#include "base/text.h"
#include "schema/job_rules.h"
#include "schema/json.h"
#include "schema/names.h"
#include "schema/timestamps.h"

namespace berth::sim {
namespace {

using schema::FromTimestamp;

constexpr double kLargestAmount = 0x1p56;

bool IsJsonWithKey(const TextFile& file, std::string_view quoted_key) {
  return Trim(file.text).starts_with('{') && file.text.contains(quoted_key);
}

Result<> CheckExported(const v1::Job& job) {
  if (job.spec().roles().empty()) {
    return InField<void>("spec",
                         Invalid("this is missing: export the jobs with berth ls --all -o json"));
  }
  if (!job.has_submit_time() || FromTimestamp(job.submit_time()) < Time()) {
    return InField<void>("submitTime", Invalid("give a time like 2026-03-01T14:20:00Z"));
  }
  return job.queue().empty() ? Result<>() : InField("queue", schema::CheckName(job.queue()));
}

Result<Duration> SumAttempts(const v1::Job& job) {
  Duration sum{};
  for (const v1::Attempt& attempt : job.attempts()) {
    const Duration length = FromTimestamp(attempt.end_time()) - FromTimestamp(attempt.start_time());
    sum += length;
    if (!attempt.has_start_time() || length < Duration::zero() || sum > kLongestRun) {
      return InField<Duration>(
          "attempts", Invalid("each needs a startTime, and an endTime within 100 years after it"));
    }
  }
  return sum;
}

Result<> ReadJob(v1::Job& exported, Mode mode, Trace& trace) {
  BERTH_TRY(CheckExported(exported));
  TraceJob job{.id = std::to_string(exported.id()),
               .user = exported.owner(),
               .submit = FromTimestamp(exported.submit_time())};
  if (mode == Mode::kTimed) {
    const bool ended = schema::HasEnded(exported.state());
    if (!ended || exported.attempts().empty()) {
      Drop(trace.dropped, ended ? kNoRunTime : kNotEnded, job.id);
      return {};
    }
    BERTH_ASSIGN(job.run_time, SumAttempts(exported));
  }
  job.spec = std::move(*exported.mutable_spec());
  job.spec.set_queue(exported.queue());
  if (exported.queue().empty()) job.spec.clear_queue();
  for (v1::Role& role : *job.spec.mutable_roles()) {
    role.clear_image();
    role.clear_command();
    role.clear_args();
    role.clear_env();
  }
  trace.jobs.push_back(std::move(job));
  return {};
}

Result<> ReadNode(const v1::Node& exported, Cluster& cluster) {
  if (exported.name().empty()) return Invalid("a node needs a name");
  internal::Node node;
  node.set_name(exported.name());
  node.set_unschedulable(!exported.schedulable());
  *node.mutable_labels() = exported.labels();
  *node.mutable_taints() = exported.taints();
  for (const v1::Gpu& gpu : exported.gpus()) node.add_gpus(gpu.type());
  for (const auto& [resource, whole_units] : exported.capacity()) {
    if (resource == "gpus" || resource.starts_with("gpus/")) continue;
    const double amount = whole_units * (resource == kCpu ? double{kMilli} : 1.0);
    if (amount < 0 || amount > kLargestAmount) {
      return InField<void>("capacity." + Printable(resource),
                           Invalid("no node has {} of this", whole_units));
    }
    (*node.mutable_resources())[resource] = std::llround(amount);
  }
  return InField("name", cluster.Add(std::move(node)));
}

// Fills a list from `file`, and refuses one page of a longer one.
template <typename List>
Result<List> ReadList(const TextFile& file, std::string_view command) {
  List list;
  BERTH_TRY(file.At(0, schema::FillFromJson(file.text, list)));
  if (list.next_page_token().empty()) return list;
  return file.At<List>(0, Invalid("this is only one page: export all with {}", command));
}

}  // namespace

bool LooksLikeHistory(const TextFile& file) { return IsJsonWithKey(file, "\"jobs\""); }

bool LooksLikeExportedNodes(const TextFile& file) { return IsJsonWithKey(file, "\"capacity\""); }

Result<Trace> ReadHistory(const TextFile& file, Mode mode) {
  BERTH_ASSIGN(auto list, ReadList<v1::ListJobsResponse>(file, "berth ls --all -o json"));
  std::vector<int> oldest_first;
  oldest_first.reserve(list.jobs_size());
  for (int i = 0; i < list.jobs_size(); ++i) oldest_first.push_back(i);
  std::ranges::sort(oldest_first, {}, [&](int i) { return std::pair(list.jobs(i).id(), i); });

  Trace trace{.format = "berth", .takes_defaults = true};
  for (const int i : oldest_first) {
    BERTH_TRY(file.At(
        0, InField(fmt::format("jobs[{}]", i), ReadJob(*list.mutable_jobs(i), mode, trace))));
  }
  return trace;
}

Result<> ReadExportedNodes(const TextFile& file, Cluster& cluster) {
  BERTH_ASSIGN(const auto list, ReadList<v1::ListNodesResponse>(file, "berth nodes -o json"));
  for (int i = 0; i < list.nodes_size(); ++i) {
    BERTH_TRY(file.At(0, InField(fmt::format("nodes[{}]", i), ReadNode(list.nodes(i), cluster))));
  }
  return {};
}

}  // namespace berth::sim
