#include "monitor/job_log.h"

#include <vector>

#include "base/log.h"
#include "schema/job_rules.h"

namespace berth::monitor {
namespace {

// At the usual level, a job that goes well takes two lines: where it was placed, and its end.
LogLevel LevelOfMove(const control::JobRecord& job) {
  const std::string& reason = job.latest().reason();
  const bool is_news = job.state() == v1::Job::starting || schema::HasEnded(job.state()) ||
                       reason == control::reasons::kRestarting ||
                       reason == control::reasons::kWithdrawn ||
                       (job.state() == v1::Job::stopping && control::IsEviction(reason));
  return is_news ? LogLevel::kInfo : LogLevel::kDebug;
}

void AddAttemptFields(const v1::Attempt& attempt, std::vector<LogField>& fields) {
  fields.emplace_back("attempt", int64_t{attempt.number()});
  if (attempt.replicas().empty()) return;
  const v1::Replica* failed = control::FailedReplica(attempt);
  const v1::Replica& replica = failed == nullptr ? attempt.replicas(0) : *failed;
  fields.emplace_back("node", replica.node());
  fields.emplace_back("pool", replica.pool());
}

}  // namespace

void AppendJobLine(const control::JobRecord& job, std::string& lines) {
  constexpr size_t kMostFields = 14;
  const LogLevel level = LevelOfMove(job);
  if (!IsLogged(level)) return;
  const std::string& state = v1::Job::State_Name(job.state());
  std::vector<LogField> fields;
  fields.reserve(kMostFields);
  fields.emplace_back("job", static_cast<int64_t>(job.id));
  if (job.is_task()) {
    fields.emplace_back("array", static_cast<int64_t>(job.definition.task().array()));
    fields.emplace_back("index", int64_t{job.definition.task().index()});
  }
  fields.emplace_back("name", job.definition.spec().name());
  fields.emplace_back("namespace", job.definition.workload().namespace_());
  fields.emplace_back("queue", job.definition.spec().queue());
  fields.emplace_back("user", job.definition.owner());
  fields.emplace_back("state", state);
  fields.emplace_back("reason", job.latest().reason());
  if (!job.status.attempts().empty()) AddAttemptFields(job.attempt(), fields);
  if (job.status.has_exit_code()) fields.emplace_back("exit_code", int64_t{job.status.exit_code()});
  fields.emplace_back("detail", job.latest().message());
  AppendLogLine(lines, level, fmt::format("job {} {}", job.Name(), state), fields);
}

}  // namespace berth::monitor
