#pragma once

#include <span>

#include "berth/v1/simulation.pb.h"
#include "sim/schedule.h"

namespace berth::sim {

// Adds the axes, but for the trace's name, and each policy's charts to what Summarise made of
// `schedules`. Their size is bounded, however long the trace.
void AddCharts(const Workload& workload, std::span<const Schedule> schedules,
               v1::SimulationReport& report);

}  // namespace berth::sim
