#pragma once

#include <string>

#include "control/job_record.h"

namespace berth::monitor {

// Appends the log's line about the job's latest change of state, if its level is logged.
void AppendJobLine(const control::JobRecord& job, std::string& lines);

}  // namespace berth::monitor
