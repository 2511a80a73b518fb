#include <algorithm>
#include <limits>
#include <map>

#include "base/text.h"
#include "berth/v1/api.pb.h"
#include "cli/client.h"
#include "cli/describe.h"
#include "cli/job_name.h"
#include "cli/table.h"
#include "cli/verbs.h"
#include "schema/job_rules.h"
#include "schema/json.h"
#include "schema/timestamps.h"

namespace berth::cli {
namespace {

constexpr size_t kPageSize = 1000;
constexpr size_t kRecentlyEnded = 10;
// Full jobs can be large.
constexpr size_t kFullPageSize = 200;

using Visitor = std::function<Result<>(const v1::Job&)>;

// Visits the newest jobs, up to `limit`. True if there are more.
Result<bool> VisitJobs(Client& client, const v1::ListJobsRequest& filter, size_t limit,
                       const Visitor& visit) {
  v1::ListJobsRequest request = filter;
  do {
    request.set_page_size(std::min(limit, request.full() ? kFullPageSize : kPageSize));
    BERTH_ASSIGN(const auto page, client.Call<v1::ListJobsResponse>("ListJobs", request));
    for (const v1::Job& job : page.jobs()) BERTH_TRY(visit(job));
    limit -= std::min<size_t>(limit, page.jobs_size());
    request.set_page_token(page.next_page_token());
  } while (limit > 0 && !request.page_token().empty());
  return !request.page_token().empty();
}

// The same, for unfinished jobs and the last few that ended.
Result<bool> VisitCurrentJobs(Client& client, const v1::ListJobsRequest& filter, size_t limit,
                              const Visitor& visit) {
  v1::ListJobsRequest unfinished = filter;
  v1::ListJobsRequest ended = filter;
  for (int number = v1::Job::queued; number <= v1::Job::State_MAX; ++number) {
    const auto state = static_cast<v1::Job::State>(number);
    (schema::HasEnded(state) ? ended : unfinished).add_state(state);
  }
  std::map<uint64_t, v1::Job, std::greater<>> jobs;
  const Visitor keep = [&jobs](const v1::Job& job) -> Result<> {
    jobs[job.id()] = job;
    return {};
  };
  BERTH_ASSIGN(const bool more, VisitJobs(client, unfinished, limit, keep));
  BERTH_TRY(VisitJobs(client, ended, kRecentlyEnded, keep));
  for (const auto& [id, job] : jobs) BERTH_TRY(visit(job));
  return more;
}

std::string RunTime(const v1::Job& job) {
  if (!job.has_start_time() || job.state() < v1::Job::starting) return "";
  const Time end =
      schema::HasEnded(job.state()) ? schema::FromTimestamp(job.end_time()) : WallClock();
  return FormatDuration(end - schema::FromTimestamp(job.start_time()));
}

std::string ShortReason(const v1::Job& job) {
  constexpr size_t kLongest = 50;
  if (job.has_array() && job.state() > v1::Job::held) return "";
  if (job.state() == v1::Job::queued && job.message().size() <= kLongest) return job.message();
  if (job.state() == v1::Job::succeeded || job.state() == v1::Job::running ||
      job.reason() == v1::Job::State_Name(job.state())) {
    return "";
  }
  return job.reason() == "exited" ? fmt::format("exit code {}", job.exit_code()) : job.reason();
}

std::vector<std::string> Row(const v1::Job& job) {
  return {JobName::Of(job).Text(),
          job.name(),
          job.owner(),
          job.queue(),
          v1::Job::State_Name(job.state()),
          std::to_string(job.totals().replicas()),
          job.totals().gpus() > 0 ? DescribeNumber(job.totals().gpus()) : "",
          DescribeTime(job.submit_time()),
          RunTime(job),
          DescribeEstimate(job.estimate()),
          DescribeTasks(job.array()),
          ShortReason(job)};
}

// 0 for none.
Result<uint64_t> ArrayIn(const Invocation& invocation) {
  if (invocation.operands.empty() && !invocation.Has("array")) return 0;
  if (!invocation.operands.empty() && invocation.Has("array")) return Misuse("ls lists one array");
  const std::string given =
      invocation.Has("array") ? invocation.Get("array") : invocation.operands[0];
  const uint64_t id = ParseNumber<uint64_t>(given).value_or(0);
  if (id == 0) return Misuse("\"{}\" is not an array's number: `berth ls` shows them", given);
  return id;
}

// The counts also cover the indices that are not jobs yet, and so have no row.
Result<> IntroduceArray(Client& client, uint64_t id) {
  BERTH_ASSIGN(const auto job, client.Call<v1::Job>("GetJob", JobName{id}.As()));
  if (!job.has_array()) return Invalid("job {0} is not an array: `berth show {0}` shows it", id);
  Remark(fmt::format("array {} has {}", id, DescribeTasks(job.array())));
  return {};
}

Result<> Select(const Invocation& invocation, const Visitor& visit) {
  v1::ListJobsRequest request;
  BERTH_TRY(invocation.Fill("status", request, "state"));
  BERTH_TRY(invocation.Fill("queue", request));
  BERTH_TRY(invocation.Fill("user", request, "owner"));
  BERTH_TRY(invocation.Fill("search", request));
  BERTH_ASSIGN(const uint64_t array, ArrayIn(invocation));
  request.set_array(array);
  const bool all = invocation.Has("all");
  request.set_full(all && invocation.WantsJson());
  size_t limit = all || invocation.WantsJson() ? std::numeric_limits<size_t>::max() : kPageSize;
  if (invocation.Has("limit")) {
    limit = ParseNumber<size_t>(invocation.Get("limit")).value_or(0);
    if (limit == 0) return Misuse("-n takes a number of jobs, from 1");
  }
  BERTH_ASSIGN(Client client, Client::For(invocation));
  if (array != 0) BERTH_TRY(IntroduceArray(client, array));
  const bool current = !all && array == 0 && request.state().empty() && request.search().empty() &&
                       !invocation.Has("limit");
  BERTH_ASSIGN(const bool more,
               (current ? VisitCurrentJobs : VisitJobs)(client, request, limit, visit));
  if (more && !invocation.Has("limit")) {
    Remark(fmt::format("only the newest {} are shown; --all shows every job", limit));
  }
  return {};
}

// A job to a line, as they arrive: a history can be larger than memory.
Result<int> ListAsJson(const Invocation& invocation) {
  bool first = true;
  BERTH_TRY(Select(invocation, [&first](const v1::Job& job) -> Result<> {
    BERTH_TRY(
        Print((std::exchange(first, false) ? "{\"jobs\": [\n" : ",\n") + schema::ToJson(job)));
    return {};
  }));
  return Print(first ? "{\"jobs\": []}\n" : "\n]}\n");
}

}  // namespace

Result<int> List(const Invocation& invocation) {
  if (v1::Job::State state{}; v1::Job::State_Parse(invocation.Get("state"), &state)) {
    return Misuse("--state names a state folder: did you mean --status {0}, or ./{0}?",
                  invocation.Get("state"));
  }
  if (invocation.WantsJson()) return ListAsJson(invocation);
  std::vector<std::pair<std::vector<std::string>, Colour>> rows;
  BERTH_TRY(Select(invocation, [&rows](const v1::Job& job) -> Result<> {
    rows.emplace_back(Row(job), ColourOf(job.state()));
    return {};
  }));
  if (rows.empty()) {
    Remark("no jobs");
    return 0;
  }
  constexpr size_t kStateColumn = 4;
  Table table({"ID", "NAME", "USER", "QUEUE", "STATE", "REPLICAS", "GPUS", "SUBMITTED", "RAN",
               "STARTS", "TASKS", "REASON"});
  // The newest come last, next to the prompt.
  std::ranges::reverse(rows);
  for (auto& [cells, colour] : rows) table.Add(std::move(cells), kStateColumn, colour);
  return Print(table.Text());
}

}  // namespace berth::cli
