#pragma once

// The SQL behind control::Store's reads, other than those of jobs and uploads. It blocks.

#include "control/store.h"
#include "store/database.h"

namespace berth::store {

Result<control::StoredState> SelectState(Database& database);
Result<std::vector<v1::LogChunk>> SelectLogs(Database& database, const control::LogQuery& query);
Result<std::vector<v1::Event>> SelectEvents(Database& database, uint64_t after, size_t limit);
Result<std::vector<control::UsageRow>> SelectUsage(Database& database, std::chrono::sys_days first,
                                                   std::chrono::sys_days last);
Result<std::vector<control::AuditRow>> SelectAudit(Database& database,
                                                   const control::AuditQuery& query);

struct SubmissionKey {
  std::string owner;
  std::string key;
};
using FoundSubmission = std::optional<internal::SubmissionRecord>;
// One answer for each key.
Result<std::vector<FoundSubmission>> SelectSubmissions(Database& database,
                                                       const std::vector<SubmissionKey>& keys);

}  // namespace berth::store
