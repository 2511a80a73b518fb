#pragma once

#include <set>

#include "control/job_record.h"
#include "control/rules.h"

namespace berth::control {

class Controller;

// Fills in the CPU and memory that a role leaves unstated. A role with GPUs gets its share of a
// node, so one that waits for nodes of an unknown size gets it when they come.
class DefaultNeeds {
 public:
  explicit DefaultNeeds(Controller& controller) : controller_(controller) {}

  // Returns whether there was a node to take a share of.
  bool Add(const QueueRules& queue, int role, internal::JobDefinition& job);

  // For a job that gets in line, and for one that has ended.
  void Watch(const JobRecord& job);
  void Forget(JobId id) { unshared_.erase(id); }
  void OnNewNode() { has_new_nodes_ = true; }
  void BeforePass();

 private:
  bool LacksShare(const JobRecord& job, int role) const;
  // Returns whether all its roles have their shares now.
  bool Share(JobRecord& job);

  Controller& controller_;
  std::set<JobId> unshared_;
  bool has_new_nodes_ = false;
};

}  // namespace berth::control
