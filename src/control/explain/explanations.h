#pragma once

// The answer to `berth why`.

#include <optional>

#include "control/explain/pool_chances.h"
#include "control/job_record.h"
#include "control/rules.h"
#include "core/explanation.h"

namespace berth::control {

// For a job that is in line.
v1::Explanation ExplainWait(const JobRecord& job, const core::Explanation& facts,
                            const PoolWait& pools, Time now);
// For one that would wait if it were submitted.
v1::Explanation ExplainDryRun(const JobRecord& job, const core::DryRun& run, const PoolWait& pools,
                              Time now);
// For any other, from its record alone.
v1::Explanation ExplainState(const JobRecord& job);

// A job that reaches its time limit may keep its room for the grace period.
inline void AllowForGrace(Duration grace, core::Explanation& facts) {
  if (!facts.starts_by) return;
  if (facts.estimate == facts.starts_by) *facts.estimate += grace;
  *facts.starts_by += grace;
}

// A priority that its queue does not allow is no remedy.
void AllowForCap(const Rules& rules, const JobRecord& job, core::Remedies& remedies);

std::optional<v1::Estimate> ToEstimate(const core::Explanation& facts);
// What the job's state has to say, with what holds it back or its starting replicas wait for.
std::string StateReason(const JobRecord& job);
std::string StateMessage(const JobRecord& job);

}  // namespace berth::control
