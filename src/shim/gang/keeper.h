#pragma once

// A step's part on one replica. It has a process of its own, so that all which its tasks start can
// be found, and ends with it.

#include <cstdint>
#include <string>
#include <vector>

#include "shim/gang/briefing.h"
#include "shim/gang/wire.h"
#include "shim/slurm/layout.h"

namespace berth::shim {

struct TaskOrder {
  uint32_t id = 0;
  // As for Variables::Apply.
  Words changes;
  // Positions among the replica's.
  Numbers gpus;
  bool reads_input = false;

  static void Fields(auto& coder, auto& self) {
    coder(self.id, self.changes, self.gpus, self.reads_input);
  }
};

struct StepOrder {
  Words command;
  // What the caller's environment has beyond its replica's. So a variable that it has left alone,
  // such as HOSTNAME, has this replica's value.
  Words changes;
  std::string folder;
  // The caller's, as in its Briefing. Paths into them are turned into this replica's.
  std::string gang_folder;
  std::string start_folder;
  uint32_t umask = 0;
  std::vector<uint64_t> limits;
  // Positions among the replica's: those of all the tasks.
  Numbers gpus;
  bool pmi = false;
  bool leaves_daemons = false;
  std::vector<TaskOrder> tasks;

  static void Fields(auto& coder, auto& self) {
    coder(self.command, self.changes, self.folder, self.gang_folder, self.start_folder, self.umask,
          self.limits, self.gpus, self.pmi, self.leaves_daemons, self.tasks);
  }
};

// For a child of the replica's shim. Returns once none of the step's processes is left.
void KeepStep(const Briefing& briefing, Wire& wire, StepOrder order);

}  // namespace berth::shim
