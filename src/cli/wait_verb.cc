#include <map>
#include <span>

#include "base/text.h"
#include "cli/describe.h"
#include "cli/verbs.h"
#include "cli/waiting.h"
#include "schema/job_rules.h"

namespace berth::cli {
namespace {

// A mistyped number would otherwise show only once the jobs before it had ended.
Result<> CheckJobs(Client& client, std::span<JobName> names, Until until) {
  for (JobName& name : names) {
    const auto job = client.Call<v1::Job>("GetJob", name.As());
    if (!job && job.error().code == ErrorCode::kNotFound) return std::unexpected(job.error());
    if (!job) continue;
    if (until == Until::kReady) BERTH_TRY(WantedReplica{name}.CheckIn(*job));
    name.submit_time = JobName::Of(*job).submit_time;
  }
  return {};
}

// "rank 2", "ranks 0-3,7 of trainer".
std::string NameRanks(const v1::Job& job, const std::string& role,
                      std::span<const uint32_t> ranks) {
  return fmt::format("rank{} {}{}", ranks.size() == 1 ? "" : "s", FormatRuns(ranks),
                     job.spec().roles_size() > 1 ? " of " + role : "");
}

std::string WhatItWaitsFor(const v1::Replica& replica) {
  if (replica.state() == v1::Replica::ended) return "ended: " + DescribeEnd(replica);
  if (replica.state() == v1::Replica::running) {
    return fmt::format("not yet accepting connections on port {}", replica.port());
  }
  return replica.message().empty() ? "starting" : "starting: " + replica.message();
}

// A line for the ranks of a role that wait for the same thing.
std::string MissingRanks(Client& client, const v1::Job& job) {
  std::string lines;
  if (job.ranks().empty()) {
    for (const v1::Role& role : job.spec().roles()) {
      std::vector<uint32_t> ranks;
      while (ranks.size() < role.replicas()) ranks.push_back(ranks.size());
      lines += fmt::format("\n{}: not placed", NameRanks(job, role.name(), ranks));
    }
    const auto why = client.Call<v1::Explanation>("ExplainJob", JobName::Of(job).As());
    return lines + '\n' + (why ? "Job " + DescribeWait(*why) : job.message());
  }
  std::map<std::pair<std::string, std::string>, std::vector<const v1::Replica*>> groups;
  for (const v1::Replica& replica : job.ranks()) {
    if (!replica.ready()) groups[{replica.role(), WhatItWaitsFor(replica)}].push_back(&replica);
  }
  for (const auto& [key, replicas] : groups) {
    std::vector<uint32_t> ranks;
    for (const v1::Replica* replica : replicas) ranks.push_back(replica->rank());
    lines += fmt::format("\n{}{}: {}", NameRanks(job, key.first, ranks),
                         ranks.size() == 1 ? " on " + replicas[0]->node() : "", key.second);
  }
  return lines;
}

int ReportReadiness(Client& client, const v1::Job& job, const std::string& timeout) {
  if (job.ready()) return 0;
  const std::string name = JobName::Of(job).Text();
  if (!schema::HasEnded(job.state())) {
    Remark(fmt::format("job {} is not ready after {}{}", name, timeout, MissingRanks(client, job)));
    return schema::kExitTimeLimit;
  }
  if (job.state() != v1::Job::succeeded) return ReportEnd(job);
  Remark(fmt::format("job {} has succeeded, so it will not be ready", name));
  return schema::kExitBerthFailed;
}

int ReportWait(const v1::Job& job, const std::string& timeout) {
  if (schema::HasEnded(job.state())) return ReportEnd(job);
  Remark(fmt::format("job {} is still {} after {}", JobName::Of(job).Text(),
                     v1::Job::State_Name(job.state()), timeout));
  return schema::kExitTimeLimit;
}

}  // namespace

Result<int> Wait(const Invocation& invocation) {
  BERTH_ASSIGN(auto names, NamesIn(invocation));
  const Until until = invocation.Has("ready") ? Until::kReady : Until::kEnded;
  const std::string timeout = invocation.Get("timeout");
  Deadline deadline = Deadline::max();
  if (invocation.Has("timeout")) {
    const auto patience = ParseDuration(timeout);
    if (!patience) return Misuse("--timeout: {}", patience.error().message);
    deadline = Clock::now() + *patience;
  }
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_TRY(client.Connect());
  BERTH_TRY(CheckJobs(client, names, until));
  v1::ListJobsResponse jobs;
  int first_failure = 0;
  for (const JobName& name : names) {
    BERTH_ASSIGN(v1::Job job, Await(client, name, until, deadline));
    const int code =
        until == Until::kReady ? ReportReadiness(client, job, timeout) : ReportWait(job, timeout);
    if (first_failure == 0) first_failure = code;
    *jobs.add_jobs() = std::move(job);
  }
  if (invocation.WantsJson()) BERTH_TRY(PrintJson(jobs));
  return first_failure;
}

}  // namespace berth::cli
