#include "control/job_record.h"

#include "schema/timestamps.h"

namespace berth::control {

Result<JobRecord> JobRecord::FromRow(const JobRow& row) {
  JobRecord job{.id = row.id};
  if (!job.definition.ParseFromString(row.definition) || !job.status.ParseFromString(row.status) ||
      job.status.history().empty()) {
    return Fail(ErrorCode::kInternal,
                "the record of job {} is damaged: restore the database from a backup", row.id);
  }
  return job;
}

bool JobRecord::active() const {
  return state() == v1::Job::starting || state() == v1::Job::running ||
         state() == v1::Job::stopping;
}

bool JobRecord::RanItsCourse() const {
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

std::string ReplicaName(const JobRecord& job, const v1::Replica& replica) {
  if (!replica.pod().empty()) return "pod " + replica.pod();
  if (job.definition.roles_size() == 1) return fmt::format("rank {}", replica.rank());
  return fmt::format("{} rank {}", replica.role(), replica.rank());
}

}  // namespace berth::control
