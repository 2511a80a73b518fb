#pragma once

#include <string>

#include "berth/v1/simulation.pb.h"

namespace berth::sim {

// The report for a person: the policies side by side, then the queues, then what was dropped.
std::string ToText(const v1::SimulationReport& report);

}  // namespace berth::sim
