#pragma once

// A cluster written by hand in YAML, as groups of nodes that are alike.

#include "sim/text_file.h"
#include "sim/workload.h"

namespace berth::sim {

bool LooksLikeClusterFile(const TextFile& file);

Result<> ReadClusterFile(const TextFile& file, Cluster& cluster);

}  // namespace berth::sim
