#pragma once

// What pools mean for a job that cannot start now.

#include <optional>
#include <string>
#include <vector>

#include "control/job_record.h"
#include "control/pool_rules.h"
#include "core/explanation.h"

namespace berth::control {

class Controller;

// A pool in which a job could run.
struct Chance {
  const PoolRules* pool = nullptr;
  // On its present nodes, if they were empty.
  bool holds = false;
  // At its largest.
  bool could_grow = false;
  // On nodes that an agent has yet to report.
  bool unseen = false;
};

// Highest priority first. `request` is the job's.
std::vector<Chance> ChancesOf(Controller& controller, const JobRecord& job,
                              const core::Request& request);

struct PoolWait {
  // Set if the pools are the cause of the wait, in the place of what the core says: the stable
  // code, and a few words.
  std::string reason;
  std::string summary;
  // Whole sentences, each after a space. May be empty.
  std::string remarks;
};

PoolWait FindPoolWait(Controller& controller, const JobRecord& job, const core::Obstacle& obstacle);

}  // namespace berth::control
