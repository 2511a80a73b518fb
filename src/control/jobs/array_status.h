#pragma once

// What an array's record says of its indices.

#include <string>

#include "control/attempts/outcome.h"
#include "schema/indices.h"

namespace berth::control {

using schema::Indices;

// Those that have yet to start, with or without a job.
Indices WaitingOf(const internal::ArrayStatus& array);
Indices AllOf(const internal::ArrayStatus& array);
// Reads indices that a user has named, and refuses any that the job lacks.
Result<Indices> ChooseIndices(const JobRecord& job, std::string_view text);

// "3 running, 990 waiting and 7 succeeded".
std::string SummariseArray(const internal::ArrayStatus& array);
v1::Array ToArray(const internal::ArrayStatus& array, bool with_lists);
// For an array that has no unfinished index.
Outcome JudgeArray(const JobRecord& array);

// Without the array's submitter, which may be large, and is added to each start.
internal::JobDefinition DefineTask(const JobRecord& array, uint32_t index, Time now);
// An index as people should see it, given its job, if it has had one.
JobRecord ViewTask(const JobRecord& array, uint32_t index, std::optional<JobRecord> task);

}  // namespace berth::control
