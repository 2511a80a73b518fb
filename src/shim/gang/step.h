#pragma once

// The caller's side of a step, for srun and berth-rsh alike.

#include <string_view>

#include "shim/gang/briefing.h"
#include "shim/outcome.h"
#include "shim/slurm/step_plan.h"

namespace berth::shim {

// Starts the tasks, and passes on input, output and signals until they have all ended. Returns the
// highest of their exit codes. Its remarks start with `speaker`.
Outcome<int> RunStep(std::string_view speaker, const Briefing& briefing, const StepPlan& plan);

}  // namespace berth::shim
