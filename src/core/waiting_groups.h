#pragma once

#include <vector>

#include "core/explainer.h"
#include "core/state.h"
#include "core/views.h"

namespace berth::core {

// See Scheduler::WaitingGroups.
std::vector<WaitingGroup> GroupWaiting(const State& state, Explainer& explainer, size_t most);

}  // namespace berth::core
