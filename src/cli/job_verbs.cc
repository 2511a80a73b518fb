#include <algorithm>
#include <span>

#include "base/text.h"
#include "cli/client.h"
#include "cli/describe.h"
#include "cli/follow.h"
#include "cli/job_report.h"
#include "cli/table.h"
#include "cli/verbs.h"
#include "schema/job_rules.h"

namespace berth::cli {
namespace {

// Says what an action did to a job.
using Confirm = std::string (*)(const v1::Job&);

Result<v1::JobRequest> OneJob(const Invocation& invocation) {
  BERTH_ASSIGN(const auto ids, invocation.JobIds());
  v1::JobRequest request;
  request.set_id(ids[0]);
  return request;
}

// A job that refuses does not keep the others from being tried.
template <typename Request>
Result<int> ActOnEach(const Invocation& invocation, std::string_view method, Request request,
                      Confirm confirm) {
  BERTH_ASSIGN(const auto ids, invocation.JobIds());
  BERTH_ASSIGN(Client client, Client::For(invocation));
  v1::ListJobsResponse changed;
  int code = 0;
  for (const uint64_t id : ids) {
    request.set_id(id);
    auto job = client.Call<v1::Job>(method, request);
    if (!job && (!client.was_refused() || ids.size() == 1)) return std::unexpected(job.error());
    if (job) {
      Remark(confirm(*job));
      *changed.add_jobs() = *std::move(job);
      continue;
    }
    const std::string subject = fmt::format("job {}", id);
    const std::string& cause = job.error().message;
    Remark(cause.contains(subject) ? cause : fmt::format("{}: {}", subject, cause));
    code = 1;
  }
  if (invocation.WantsJson()) BERTH_TRY(PrintJson(changed));
  return code;
}

std::string ConfirmState(const v1::Job& job) {
  const bool has_run = job.state() == v1::Job::succeeded || job.state() == v1::Job::failed;
  return fmt::format("job {} {} {}", job.id(), has_run ? "had already" : "is",
                     v1::Job::State_Name(job.state()));
}

std::string ConfirmUpdate(const v1::Job& job) {
  return fmt::format(
      "job {} is in queue {} with priority {} and {}", job.id(), job.queue(), job.spec().priority(),
      job.spec().has_time() ? "a time limit of " + job.spec().time() : "no time limit");
}

std::string ExclusionTable(const v1::Explanation& why) {
  std::vector<std::pair<uint32_t, std::string>> rules;
  for (const auto& [rule, nodes] : why.excluded_nodes()) rules.emplace_back(nodes, rule);
  std::ranges::sort(rules, std::greater());
  Table table({"RULE", "NODES EXCLUDED"});
  for (const auto& [nodes, rule] : rules) table.Add({rule, std::to_string(nodes)});
  return rules.size() < 2 ? "" : "\n" + table.Text();
}

// A filter that matches no replica would otherwise look like a job that printed nothing.
Result<> CheckFilter(const v1::ReadLogsRequest& request, const v1::Job& job) {
  std::vector<std::string> roles;
  uint32_t ranks = 0;
  for (const v1::Role& role : job.spec().roles()) {
    roles.push_back(role.name());
    if (!request.has_role() || request.role() == role.name())
      ranks = std::max(ranks, role.replicas());
  }
  if (request.has_role() && ranks == 0) {
    return Invalid("job {} has no role \"{}\", only {}", job.id(), request.role(),
                   Enumerate(roles));
  }
  if (request.has_rank() && request.rank() >= ranks) {
    return Invalid("job {} has no rank {}: its last is {}", job.id(), request.rank(), ranks - 1);
  }
  const uint32_t attempts = job.attempts().empty() ? 0 : job.attempts().rbegin()->number() + 1;
  if (request.has_attempt() && request.attempt() >= attempts && !request.follow()) {
    return Invalid("job {} has had {}, counted from 0", job.id(), Count(attempts, "attempt"));
  }
  return {};
}

// A mistyped number would otherwise show only once the jobs before it had ended.
Result<> CheckThatAllExist(Client& client, std::span<const uint64_t> ids) {
  v1::JobRequest request;
  for (const uint64_t id : ids) {
    request.set_id(id);
    const auto job = client.Call<v1::Job>("GetJob", request);
    if (!job && job.error().code == ErrorCode::kNotFound) return std::unexpected(job.error());
  }
  return {};
}

}  // namespace

Result<int> Show(const Invocation& invocation) {
  BERTH_ASSIGN(const v1::JobRequest request, OneJob(invocation));
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto job, client.Call<v1::Job>("GetJob", request));
  return invocation.WantsJson() ? PrintJson(job) : Print(JobReport(job));
}

Result<int> Why(const Invocation& invocation) {
  BERTH_ASSIGN(const v1::JobRequest request, OneJob(invocation));
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto why, client.Call<v1::Explanation>("ExplainJob", request));
  if (invocation.WantsJson()) return PrintJson(why);
  return Print(PrintableLines(DescribeWait(why), "  ") + ExclusionTable(why));
}

Result<int> Logs(const Invocation& invocation) {
  BERTH_ASSIGN(const v1::JobRequest which, OneJob(invocation));
  v1::ReadLogsRequest request;
  request.set_id(which.id());
  for (const char* flag : {"follow", "rank", "role", "attempt"}) {
    BERTH_TRY(invocation.Fill(flag, request));
  }
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto job, client.Call<v1::Job>("GetJob", which));
  BERTH_TRY(CheckFilter(request, job));
  if (!request.follow() && job.attempts().empty()) {
    Remark(fmt::format("job {} has not started: it is {}", job.id(),
                       v1::Job::State_Name(job.state())));
  }
  BERTH_TRY(CopyLogs(client, job, request,
                     {.label = invocation.Has("label"), .json = invocation.WantsJson()}));
  return 0;
}

Result<int> Wait(const Invocation& invocation) {
  BERTH_ASSIGN(const auto ids, invocation.JobIds());
  Deadline deadline = Deadline::max();
  if (invocation.Has("timeout")) {
    const auto timeout = ParseDuration(invocation.Get("timeout"));
    if (!timeout) return Misuse("--timeout: {}", timeout.error().message);
    deadline = Clock::now() + *timeout;
  }
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_TRY(client.Connect());
  BERTH_TRY(CheckThatAllExist(client, std::span(ids).subspan(1)));
  v1::ListJobsResponse jobs;
  int first_failure = 0;
  for (const uint64_t id : ids) {
    BERTH_ASSIGN(v1::Job job, AwaitEnd(client, id, deadline));
    const bool ended = schema::HasEnded(job.state());
    if (!ended) {
      Remark(fmt::format("job {} is still {} after {}", id, v1::Job::State_Name(job.state()),
                         invocation.Get("timeout")));
    }
    const int code = ended ? ReportEnd(job) : schema::kExitTimeLimit;
    if (first_failure == 0) first_failure = code;
    *jobs.add_jobs() = std::move(job);
  }
  if (invocation.WantsJson()) BERTH_TRY(PrintJson(jobs));
  return first_failure;
}

Result<int> Cancel(const Invocation& invocation) {
  return ActOnEach(invocation, "CancelJob", v1::JobRequest(), ConfirmState);
}

Result<int> Hold(const Invocation& invocation) {
  return ActOnEach(invocation, "HoldJob", v1::JobRequest(), ConfirmState);
}

Result<int> Release(const Invocation& invocation) {
  return ActOnEach(invocation, "ReleaseJob", v1::JobRequest(), ConfirmState);
}

Result<int> Update(const Invocation& invocation) {
  v1::UpdateJobRequest request;
  for (const char* flag : {"priority", "time", "queue"}) BERTH_TRY(invocation.Fill(flag, request));
  if (request.ByteSizeLong() == 0) return Misuse("update needs --priority, --time or --queue");
  return ActOnEach(invocation, "UpdateJob", request, ConfirmUpdate);
}

}  // namespace berth::cli
