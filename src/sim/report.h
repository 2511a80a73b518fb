#pragma once

#include <span>

#include "berth/v1/simulation.pb.h"
#include "sim/schedule.h"

namespace berth::sim {

// The figures of one or more schedules of `workload`, all in the same mode.
v1::SimulationReport Summarise(const Workload& workload, std::span<const Schedule> schedules);

}  // namespace berth::sim
