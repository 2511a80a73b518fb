#pragma once

#include <span>

#include "control/controller.h"
#include "monitor/sheet.h"

namespace berth::monitor {

// Nodes, their GPUs, pools and agents.
void ReportNodes(control::Controller& controller, std::span<const v1::Agent> agents, Sheet& sheet);

}  // namespace berth::monitor
