#pragma once

#include <algorithm>

#include "control/job_record.h"

namespace berth::control {

// How many ports in a row a gang on several machines takes: a MASTER_PORT for each role, and if any
// has `mpi`, then for each another, where its shims meet.
inline int MeetingPorts(const JobRecord& job) {
  const auto& roles = job.definition.spec().roles();
  return roles.size() * (std::ranges::any_of(roles, &v1::Role::mpi) ? 2 : 1);
}

}  // namespace berth::control
