#pragma once

// The SQL that finds jobs. It blocks.

#include "control/store.h"
#include "store/database.h"

namespace berth::store {

Result<std::vector<control::JobRow>> SelectJobs(Database& database, const control::JobQuery& query);

// Its two steps, for more jobs than memory holds. Both give the newest first.
Result<std::vector<int64_t>> SelectJobIds(Database& database, const control::JobQuery& query);
inline constexpr size_t kMostJobsAtOnce = 1024;
Result<std::vector<control::JobRow>> SelectJobRows(Database& database,
                                                   std::span<const int64_t> ids);

}  // namespace berth::store
