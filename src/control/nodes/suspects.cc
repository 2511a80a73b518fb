#include "control/nodes/suspects.h"

#include <algorithm>

#include "schema/timestamps.h"

namespace berth::control {
namespace {

// An array's tasks fail alike, and so are one job here.
JobId WholeJob(const JobRecord& job) {
  return job.is_task() ? job.definition.task().array() : job.id;
}

// Running out of memory or of time is the job's doing on any node, and so is requeueing itself.
const v1::Replica* Suspicious(const v1::Attempt& attempt) {
  return attempt.reason() == reasons::kOutOfMemory || attempt.reason() == reasons::kTimeLimit ||
                 attempt.reason() == reasons::kRequeued
             ? nullptr
             : FailedReplica(attempt);
}

}  // namespace

std::vector<std::string> Suspects::OnAttemptOver(const JobRecord& job, Time now) {
  const v1::Attempt& latest = job.attempt();
  if (job.definition.has_workload()) return {};
  if (latest.reason() != reasons::kCompleted) {
    const v1::Replica* failed = Suspicious(latest);
    if (failed == nullptr) return {};
    const bool is_lost = latest.reason() == reasons::kLost;
    Add(failed->node(), {now, WholeJob(job), is_lost ? "" : job.definition.owner()});
    return {failed->node()};
  }

  for (const v1::Replica& replica : latest.replicas()) {
    const auto strikes = strikes_.find(replica.node());
    if (strikes == strikes_.end()) continue;
    std::erase_if(strikes->second, [](const Strike& strike) { return !strike.user.empty(); });
  }
  std::vector<std::string> nodes;
  for (const v1::Attempt& earlier : job.status.attempts()) {
    const v1::Replica* failed = &earlier == &latest ? nullptr : Suspicious(earlier);
    if (failed == nullptr || earlier.reason() == reasons::kLost ||
        std::ranges::count(latest.replicas(), failed->node(), &v1::Replica::node) > 0) {
      continue;
    }
    Add(failed->node(), {schema::FromTimestamp(earlier.end_time()), WholeJob(job)});
    nodes.push_back(failed->node());
  }
  return nodes;
}

void Suspects::Blame(const std::string& node, const JobRecord& job, Time now) {
  Add(node, {now, WholeJob(job)});
}

size_t Suspects::CountFailures(const std::string& node, Time now) {
  return std::ranges::count_if(strikes_[node], [&](const Strike& strike) {
    return now - strike.time <= rules_.healing.quarantine_window;
  });
}

void Suspects::Add(const std::string& node, Strike strike) {
  std::vector<Strike>& strikes = strikes_[node];
  std::erase_if(strikes, [&](const Strike& earlier) {
    if (earlier.job == strike.job && earlier.user.empty()) strike.user.clear();
    return earlier.job == strike.job || (!strike.user.empty() && earlier.user == strike.user) ||
           strike.time - earlier.time > rules_.healing.quarantine_window;
  });
  strikes.push_back(std::move(strike));
}

}  // namespace berth::control
