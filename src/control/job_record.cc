#include "control/job_record.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "schema/timestamps.h"

namespace berth::control {

Result<JobRecord> JobRecord::FromRow(const JobRow& row) {
  JobRecord job{.id = row.id, .output_expired = row.output_expired};
  if (!job.definition.ParseFromString(row.definition) || !job.status.ParseFromString(row.status) ||
      job.status.history().empty()) {
    return Fail(ErrorCode::kInternal,
                "the record of job {} is damaged: restore the database from a backup", row.id);
  }
  return job;
}

std::string JobRecord::Name() const {
  return JobName(is_task() ? definition.task().array() : id, is_task(), definition.task().index());
}

bool JobRecord::active() const {
  return !is_array() && !status.history().empty() &&
         (state() == v1::Job::starting || state() == v1::Job::running ||
          state() == v1::Job::stopping);
}

bool JobRecord::ready() const {
  return active() && state() == v1::Job::running &&
         std::ranges::all_of(attempt().replicas(), [this](const v1::Replica& replica) {
           return replica.ready() ||
                  (replica.state() == v1::Replica::ended &&
                   !definition.spec().roles(RoleIndex(replica.role())).has_port());
         });
}

Time JobRecord::waiting_since() const {
  for (const v1::Transition& change : std::views::reverse(status.history())) {
    if (change.reason() == reasons::kRequeued || change.reason() == reasons::kDependenciesMet) {
      return schema::FromTimestamp(change.time());
    }
  }
  return Time(Duration(definition.submit_micros()));
}

bool JobRecord::RanItsCourse() const {
  if (status.attempts().empty()) return false;
  const std::string& reason = attempt().reason();
  return reason == reasons::kCompleted || reason == reasons::kExited ||
         reason == reasons::kTimeLimit;
}

std::optional<Duration> JobRecord::time_limit() const {
  if (definition.time_limit_micros() == 0) return std::nullopt;
  return Duration(definition.time_limit_micros());
}

std::optional<Time> JobRecord::deadline() const {
  if (!time_limit()) return std::nullopt;
  return schema::FromTimestamp(attempt().start_time()) + *time_limit();
}

int JobRecord::RoleIndex(std::string_view name) const {
  for (int i = 0; i < definition.spec().roles_size(); ++i) {
    if (definition.spec().roles(i).name() == name) return i;
  }
  return -1;
}

const internal::Demand& JobRecord::Held(int role) const {
  return role < status.admitted_size() ? status.admitted(role) : definition.roles(role).request();
}

bool JobRecord::Needs(const v1::Replica& replica) const {
  if (replica.rank() != 0 && definition.spec().roles(RoleIndex(replica.role())).mpi()) return false;
  const auto& deciders = definition.spec().complete_when();
  return deciders.empty() || std::ranges::count(deciders, replica.role()) > 0;
}

std::string ReplicaName(const JobRecord& job, const v1::Replica& replica) {
  if (!replica.pod().empty()) return "pod " + replica.pod();
  if (job.definition.roles_size() == 1) return fmt::format("rank {}", replica.rank());
  return fmt::format("{} rank {}", replica.role(), replica.rank());
}

std::string JobName(JobId id, bool has_index, uint32_t index) {
  return has_index ? fmt::format("{}_{}", id, index) : std::to_string(id);
}

const v1::Replica* FailedReplica(const v1::Attempt& attempt) {
  if (!attempt.has_failed_replica()) return nullptr;
  return &attempt.replicas(static_cast<int>(attempt.failed_replica()));
}

LogQuery OutputOf(const JobRecord& job) {
  if (!job.is_task()) return {.job = job.id};
  return {.job = job.definition.task().array(), .index = job.definition.task().index()};
}

std::unexpected<Error> NoSuchJob(JobId id, JobId last_job) {
  return Fail(
      ErrorCode::kNotFound, "there is no job {}{}: `berth ls` lists jobs", id,
      id > 0 && id < last_job ? " any more, since it ended longer ago than retention.jobs" : "");
}

Result<> CheckMayEnter(const Principal& caller, const JobRecord& job) {
  if (caller.name == job.definition.owner() &&
      !caller.HasIn(job.definition.spec().queue(), Role::kUser)) {
    return Fail(ErrorCode::kDenied, "{} only views queue {}: ask an operator for the role user",
                caller.name, job.definition.spec().queue());
  }
  if (!caller.MayActFor(job.definition.owner(), job.definition.spec().queue())) {
    return Fail(ErrorCode::kDenied,
                "job {} is {}'s: only they and operators may read its output or get into it",
                job.Name(), job.definition.owner());
  }
  if (!job.definition.has_workload()) return {};
  return Fail(
      ErrorCode::kRefused,
      "Berth only placed the pods of job {0}: use `kubectl logs -n {1}` or `kubectl exec -n {1}`",
      job.id, job.definition.workload().namespace_());
}

Result<> CheckHasReplica(const JobRecord& job, const std::optional<std::string>& role,
                         uint32_t rank) {
  std::vector<std::string> roles;
  uint32_t ranks = 0;
  for (const v1::Role& each : job.definition.spec().roles()) {
    roles.push_back(each.name());
    if (role.value_or(each.name()) == each.name()) ranks = std::max(ranks, each.replicas());
  }
  if (ranks == 0) {
    return InField<void>("role", Invalid("job {} has no role \"{}\": choose {}", job.id,
                                         role.value_or(""), Enumerate(roles, "or")));
  }
  if (rank < ranks) return {};
  return InField<void>("rank",
                       Invalid("job {} has no rank {}: its last is {}", job.id, rank, ranks - 1));
}

}  // namespace berth::control
