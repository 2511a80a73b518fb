#pragma once

#include "control/job_record.h"
#include "control/rules.h"

namespace berth::control {

// The job that stands for a workload. If its queue will not have it, it is given a wait reason,
// since pods that exist cannot be refused.
internal::JobDefinition DefineWorkload(const internal::Workload& workload, const Rules& rules);

// Replaces the workload of such a definition, and the roles that stand for its pods.
void KeepWorkload(const internal::Workload& workload, internal::JobDefinition& definition);

// The workload of such a definition, as the backend reported it.
internal::Workload AsReported(const internal::JobDefinition& definition);

}  // namespace berth::control
