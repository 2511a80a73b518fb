#pragma once

// What the calls of the same names in Scheduler return.

#include <optional>
#include <vector>

#include "core/state.h"
#include "core/views.h"

namespace berth::core {

std::vector<NodeView> ViewNodes(State& state);
std::optional<NodeView> ViewNode(State& state, std::string_view name);
std::vector<QueueView> ViewQueues(State& state);
std::optional<Amounts> ShareOfNode(State& state, Shape& shape);

}  // namespace berth::core
