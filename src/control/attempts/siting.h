#pragma once

// What an attempt behind agents needs besides its nodes.

#include "control/attempts/meeting_ports.h"
#include "control/job_record.h"
#include "control/pools/sites.h"

namespace berth::control {

// Records the siting of the job's latest attempt, whose replicas have their pools and agents.
void RecordSiting(const Rules& rules, const Sites& sites, MasterPorts& ports, JobRecord& job);
// Leaves out of a Start what such a site must not get.
void FitToSite(internal::Site::Kind kind, internal::Start& start);
// Does that for the job's latest attempt, and adds its siting.
void ApplySiting(const Sites& sites, const JobRecord& job, internal::Start& start);

// Why an active job cannot be seen now. Empty if it can.
std::string DescribeBlindness(const Sites& sites, const JobRecord& job);

}  // namespace berth::control
