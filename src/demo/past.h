#pragma once

#include <functional>

#include "berth/v1/config.pb.h"
#include "control/store.h"
#include "demo/cluster.h"

namespace berth::demo {

struct PastOptions {
  Cluster cluster;
  // Its Config(), read.
  v1::Config config;
  Time now;
  // What the past does not supply of these is left waiting.
  uint64_t least_jobs = 0;
  // Asked often. Once it is true, the result is of no use.
  std::function<bool()> is_abandoned;
};

// Runs the real controller through the cluster's last hours or days, on a virtual clock, and gives
// all that it committed. A server whose store holds that takes up the jobs as after a restart.
Result<control::Batch> MakePast(const PastOptions& options);

}  // namespace berth::demo
