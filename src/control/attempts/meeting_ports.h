#pragma once

#include <map>
#include <utility>

#include "control/job_record.h"

namespace berth::control {

// How many ports in a row a gang on several machines takes: a MASTER_PORT for each role, and if any
// has `mpi`, then for each another, where its shims meet.
int MeetingPorts(const JobRecord& job);

// Hands out the ports at which gangs on several machines meet.
class MasterPorts {
 public:
  // Servers that share machines are unlikely to start at the same `seed`.
  explicit MasterPorts(uint64_t seed);

  uint32_t Take(JobId job, int count);
  void Restore(JobId job, uint32_t port, int count);
  void Free(JobId job) { taken_.erase(job); }

 private:
  uint32_t next_;
  // Each one's first port, and the one after its last.
  std::map<JobId, std::pair<uint32_t, uint32_t>> taken_;
};

}  // namespace berth::control
