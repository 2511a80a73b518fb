#pragma once

// The answer to `berth why`.

#include <optional>

#include "control/job_record.h"
#include "core/explanation.h"

namespace berth::control {

// For a job that is in line.
v1::Explanation ExplainWait(const JobRecord& job, const core::Explanation& facts, Time now);
// For one that would wait if it were submitted.
v1::Explanation ExplainDryRun(const JobRecord& job, const core::DryRun& run, Time now);
// For any other, from its record alone.
v1::Explanation ExplainState(const JobRecord& job);

std::optional<v1::Estimate> ToEstimate(const core::Explanation& facts);
// What the job's state has to say, with what its starting replicas wait for.
std::string StateMessage(const JobRecord& job);

}  // namespace berth::control
