#pragma once

#include <map>
#include <string>
#include <vector>

#include "control/job_record.h"
#include "control/rules.h"

namespace berth::control {

// Gathers the evidence that a node is bad. Most failures are bugs in jobs, so one that may be the
// job's own counts once for each user, and only until something succeeds on the node. It counts
// in full if the job goes on to succeed elsewhere.
class Suspects {
 public:
  explicit Suspects(const Rules& rules) : rules_(rules) {}

  // Learns from the job's latest attempt, which is over. Returns the nodes that it counts against.
  std::vector<std::string> OnAttemptOver(const JobRecord& job, Time now);
  // For a failure that is surely the node's.
  void Blame(const std::string& node, const JobRecord& job, Time now);
  void Forget(const std::string& node) { strikes_.erase(node); }

  // How many different jobs the node has failed lately.
  size_t CountFailures(const std::string& node, Time now);

 private:
  struct Strike {
    Time time;
    JobId job = 0;
    // Set while the failure may be the job's own.
    std::string user;
  };

  void Add(const std::string& node, Strike strike);

  const Rules& rules_;
  std::map<std::string, std::vector<Strike>> strikes_;
};

}  // namespace berth::control
