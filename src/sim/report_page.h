#pragma once

#include <string>

#include "berth/v1/simulation.pb.h"

namespace berth::sim {

// One HTML page that needs no other file. `report` has its charts.
std::string ToPage(const v1::SimulationReport& report);

}  // namespace berth::sim
