#pragma once

#include <string>

#include "sim/schedule.h"

namespace berth::sim {

// A row for each job that started: job,submit,start,end,node,devices. A job that was evicted has
// its first start, and the end, nodes and devices of its last run.
std::string ToCsv(const Schedule& schedule);

}  // namespace berth::sim
