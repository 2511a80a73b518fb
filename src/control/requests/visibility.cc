#include "control/requests/visibility.h"

#include <algorithm>

#include "base/text.h"
#include "control/roles.h"

namespace berth::control {
namespace {

// A message says what happened, and after a colon what a program or a kubelet said of it.
void CutQuotation(std::string& message) {
  message.resize(std::min(message.size(), message.find(": ")));
}

template <typename Change>
void CutQuotation(v1::Job::State state, Change& change) {
  const std::string& reason = change.reason();
  const bool is_waiting =
      state == v1::Job::queued && reason != reasons::kRestarting && reason != reasons::kWithdrawn;
  if (!is_waiting && !IsEviction(reason)) CutQuotation(*change.mutable_message());
}

void HideWhatItRuns(v1::JobSpec& spec) {
  spec.clear_sync();
  spec.clear_upload();
  spec.clear_notify();
  if (spec.has_slurm()) {
    spec.mutable_slurm()->clear_script();
    spec.mutable_slurm()->clear_output();
    spec.mutable_slurm()->clear_error();
  }
  for (v1::Role& role : *spec.mutable_roles()) {
    role.clear_command();
    role.clear_args();
    role.clear_env();
    role.clear_workdir();
    role.clear_secret_env();
    role.clear_secret_files();
  }
}

JobId IfSeen(const Principal& reader, JobTable& jobs, JobId id) {
  const JobRecord* job = jobs.Find(id);
  return job != nullptr && reader.Sees(job->definition.spec().queue()) ? id : kUnseenJob;
}

}  // namespace

std::unexpected<Error> NoSuchJobFor(const Principal& caller, JobId id, JobId last_job) {
  if (caller.SeesAll()) return NoSuchJob(id, last_job);
  return Fail(ErrorCode::kNotFound, "there is no job {} in your queues: `berth ls` lists jobs", id);
}

Result<> CheckHasIn(const Principal& caller, const std::string& queue, Role least,
                    const Rules& rules) {
  if (caller.HasIn(queue, least)) return {};
  const std::vector<std::string> own = OpenQueuesOf(caller, least, rules);
  return InField<void>(
      "queue", Fail(ErrorCode::kDenied, "{} lacks the role {} in queue \"{}\": {}ask an operator",
                    caller.name, RoleName(least), Printable(queue),
                    own.empty() ? "" : fmt::format("choose {}, or ", Enumerate(own, "or"))));
}

Result<> CheckQueueIsKnown(const Principal& reader, const std::string& queue, const Rules& rules) {
  // The hint would name the queues of others, and a role in a queue shows that it once existed.
  if (queue.empty() || !reader.SeesAll() || rules.queues.contains(queue)) return {};
  return std::unexpected(InField("queue", rules.FindOpenQueue(queue)).error());
}

std::vector<std::string> OpenQueuesOf(const Principal& caller, Role least, const Rules& rules) {
  std::vector<std::string> names;
  for (const auto& [name, queue] : rules.queues) {
    if (queue.children.empty() && caller.HasIn(name, least)) names.push_back(name);
  }
  return names;
}

JobRecord ShownTo(const Principal& reader, JobRecord job) {
  if (reader.MayActFor(job.definition.owner(), job.definition.spec().queue())) return job;
  HideWhatItRuns(*job.definition.mutable_spec());
  for (v1::Transition& change : *job.status.mutable_history()) CutQuotation(change.state(), change);
  for (std::string& warning : *job.status.mutable_warnings()) CutQuotation(warning);
  for (v1::Attempt& attempt : *job.status.mutable_attempts()) {
    CutQuotation(v1::Job::stopping, attempt);
    for (v1::Replica& replica : *attempt.mutable_replicas()) replica.clear_message();
  }
  return job;
}

std::optional<v1::Event> ShownTo(const Principal& reader, v1::Event event) {
  if (event.job_id() == 0) return event;
  if (!reader.Sees(event.queue())) return std::nullopt;
  if (!reader.MayActFor(event.owner(), event.queue())) CutQuotation(event.state(), event);
  return event;
}

void HideUnseen(const Principal& reader, JobTable& jobs, std::vector<JobId>& ids) {
  if (reader.SeesAll()) return;
  for (JobId& id : ids) id = IfSeen(reader, jobs, id);
}

void HideUnseen(const Principal& reader, JobTable& jobs, core::Explanation& facts) {
  if (reader.SeesAll()) return;
  facts.obstacle.other_job = IfSeen(reader, jobs, facts.obstacle.other_job);
  HideUnseen(reader, jobs, facts.waits_for);
}

std::string NameForQueue(const std::string& queue, JobTable& jobs, JobId other) {
  const JobRecord* job = jobs.Find(other);
  return NameIfSeen(job != nullptr && job->definition.spec().queue() == queue ? other : kUnseenJob);
}

std::string NameIfSeen(JobId id) {
  return id == kUnseenJob ? "a job of another queue" : fmt::format("job {}", id);
}

}  // namespace berth::control
