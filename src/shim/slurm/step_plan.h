#pragma once

// What srun's options and variables ask for.

#include <cstdint>
#include <span>
#include <string>

#include "shim/card.h"
#include "shim/outcome.h"
#include "shim/slurm/layout.h"
#include "shim/words.h"

namespace berth::shim {

struct StepPlan {
  Wish wish;
  Words command;
  // Empty: srun's own.
  std::string folder;
  // As for --export.
  std::string exports = "ALL";
  bool cyclic = false;
  // 0 where the step does not state it.
  uint32_t cpus_per_task = 0;
  uint32_t tasks_per_node = 0;
  // It leaves the job's numbers of nodes and tasks in the environment.
  bool preserve_env = false;

  bool no_gpus = false;
  // With `gpus_each`, that many GPUs in a row go to `tasks_each` tasks in a row. With `gpu_map`,
  // each task gets the one at that position. Otherwise each sees all of the step's on its node.
  uint32_t gpus_each = 0;
  uint32_t tasks_each = 1;
  Numbers gpu_map;

  // Each is "all", "none", a task's number or a file.
  std::string input = "all";
  std::string output = "all";
  std::string error;
  bool append = false;
  bool label = false;
  bool unbuffered = false;
  bool quiet = false;
  bool pmi = true;
  // As under ssh, what the command leaves running stays until the job ends.
  bool leaves_daemons = false;

  bool kill_on_bad_exit = false;
  // These are 0 for no limit: after the first task's end, after the start, and before it.
  int64_t wait_seconds = 0;
  int64_t time_seconds = 0;
  int64_t queue_seconds = 0;

  Words remarks;
  // To be printed in place of running anything.
  std::string answer;

  // The step's there, as positions among the node's `gpus`.
  Numbers GpusOn(const Seat& seat, uint32_t gpus) const;
  // Of `all` those, the ones that task number `local` of that node sees.
  Numbers GpusOf(uint32_t local, const Numbers& all) const;
};

struct SrunSetting {
  const Card& card;
  const Words& names;
  const Variables& env;
  // For lists of nodes in files.
  std::string (*read_file)(const std::string& path);
  // Where srun runs.
  uint32_t rank = 0;
  // As for FindNode.
  Words hostnames;
};

Outcome<StepPlan> PlanStep(std::span<const std::string> words, const SrunSetting& setting);

}  // namespace berth::shim
