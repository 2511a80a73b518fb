#pragma once

// The Standard Workload Format of the Parallel Workloads Archive.

#include "sim/text_file.h"
#include "sim/workload.h"

namespace berth::sim {

bool LooksLikeSwf(const TextFile& file);

// The machine is one node with all the CPUs of `cluster` or, if that has no nodes, of the header.
Result<Workload> ReadSwf(const TextFile& file, const Cluster& cluster);

}  // namespace berth::sim
