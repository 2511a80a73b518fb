#pragma once

// The job logs of SenseTime's Helios clusters, and the sizes of their virtual clusters.

#include "sim/csv.h"
#include "sim/workload.h"

namespace berth::sim {

extern const CsvLayout kHeliosJobs;
extern const CsvLayout kHeliosVcs;

// Only GPUs count. Each virtual cluster is a queue.
Result<Trace> ReadHeliosJobs(const CsvTable& table);
Result<> ReadHeliosVcs(const CsvTable& table, Cluster& cluster);

}  // namespace berth::sim
