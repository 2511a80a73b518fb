#pragma once

// The SQL behind each of control::Store's methods. All of it blocks.

#include "control/store.h"
#include "store/sqlite.h"

namespace berth::store {

Result<> WriteBatch(Database& database, const control::Batch& batch);

Result<control::StoredState> SelectState(Database& database);
Result<> SelectJobs(Database& database, const control::JobQuery& query,
                    const std::function<Result<>(control::JobRow)>& visit);
Result<std::vector<v1::LogChunk>> SelectLogs(Database& database, const control::LogQuery& query);
Result<std::vector<v1::Event>> SelectEvents(Database& database, uint64_t after, size_t limit);
Result<std::vector<control::UsageRow>> SelectUsage(Database& database, std::chrono::sys_days first,
                                                   std::chrono::sys_days last);
Result<std::optional<internal::SubmissionRecord>> SelectSubmission(Database& database,
                                                                   const std::string& owner,
                                                                   const std::string& key);

}  // namespace berth::store
