#pragma once

// What a Berth server exports: `berth ls --all -o json` and `berth nodes -o json`.

#include "sim/text_file.h"
#include "sim/workload.h"

namespace berth::sim {

bool LooksLikeHistory(const TextFile& file);
bool LooksLikeExportedNodes(const TextFile& file);

// Oldest first. A job runs for as long as all its attempts did. A fill needs no run times, so it
// also takes the jobs that have none.
Result<Trace> ReadHistory(const TextFile& file, Mode mode);
Result<> ReadExportedNodes(const TextFile& file, Cluster& cluster);

}  // namespace berth::sim
