#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace berth::daemon {

// The arguments of `berth simulate`, as they were given.
struct SimulateFlags {
  std::string trace;
  std::vector<std::string> clusters;
  std::string config;
  std::vector<std::string> policies;
  bool fill = false;
  bool preemptible = false;
  std::string eviction_cost;
  std::string boot_time;
  std::string out;
  std::string report;
  std::string output = "table";
};

// Refuses flags that are malformed, contradict each other or do nothing.
Result<> CheckFlags(const SimulateFlags& flags);

// Replays the trace under each policy, and prints the report. `flags` have passed CheckFlags.
Result<> RunSimulation(const SimulateFlags& flags);

}  // namespace berth::daemon
