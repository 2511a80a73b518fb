#pragma once

#include "control/pools/sites.h"
#include "control/rules.h"

namespace berth::control {

// Refuses a role that no venue takes, present or to come, and names those that come nearest. It is
// denied if only the owner's account stands in the way.
Result<> CheckSomeVenueTakes(const Rules& rules, const Sites& sites,
                             const internal::JobDefinition& job, int role);

}  // namespace berth::control
