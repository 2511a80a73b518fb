#pragma once

// The pod and node lists of Alibaba's GPU cluster trace of 2023.

#include "sim/csv.h"
#include "sim/workload.h"

namespace berth::sim {

extern const CsvLayout kAlibabaPods;
extern const CsvLayout kAlibabaNodes;

// A fill needs no times, and reads none.
Result<Trace> ReadAlibabaPods(const CsvTable& table, Mode mode);
Result<> ReadAlibabaNodes(const CsvTable& table, Cluster& cluster);

}  // namespace berth::sim
