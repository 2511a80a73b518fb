#pragma once

// Whether a job runs again once an attempt is over.

#include <string>

#include "control/attempts/outcome.h"

namespace berth::control {

// What becomes of the job, given what became of its latest attempt. A restart is counted in the
// job's status. `free_restarts` is how many it gets for failures that are not its own.
Outcome DecideSequel(JobRecord& job, Outcome attempt, uint32_t free_restarts);
// The same for an attempt that `node` would not take.
Outcome DecideAfterRefusal(JobRecord& job, const std::string& node, const std::string& message,
                           uint32_t free_restarts);

// Gives a job that someone has requeued its retries back.
void StartAfresh(JobRecord& job);

}  // namespace berth::control
