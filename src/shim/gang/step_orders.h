#pragma once

#include <vector>

#include "shim/gang/briefing.h"
#include "shim/gang/keeper.h"
#include "shim/slurm/step_plan.h"

namespace berth::shim {

// What each seat of `grant` is to run, for a caller with this environment and folder.
std::vector<StepOrder> WriteOrders(const Briefing& briefing, const StepPlan& plan,
                                   const Grant& grant, const Variables& env,
                                   const std::string& folder);

}  // namespace berth::shim
