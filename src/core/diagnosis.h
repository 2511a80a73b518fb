#pragma once

// Counts why a form does not fit.

#include <optional>

#include "core/explanation.h"
#include "core/state.h"

namespace berth::core {

// For a form that does not fit in the free room: the cause is kResources, kFragmentation or
// kTopology.
Obstacle DiagnoseNow(State& state, const Form& form);

// What keeps the form off the present nodes, even if they were empty and schedulable.
std::optional<Obstacle> DiagnoseEver(State& state, Form& form);

}  // namespace berth::core
