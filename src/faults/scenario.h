#pragma once

// Seeded layouts, configs and jobs. Each job can run once every node is back, under any config.

#include "berth/v1/config.pb.h"
#include "berth/v1/spec.pb.h"
#include "faults/stage.h"

namespace berth::faults {

inline constexpr const char* kMachinePool = "lab";
inline constexpr const char* kClusterPool = "east";

struct Layout {
  int nodes() const { return (own_machine ? 1 : own_cluster) + machines + agent_cluster; }

  // The server has at most one of the two. Clusters are given by their number of nodes.
  bool own_machine = false;
  int own_cluster = 0;
  // These are behind agents.
  int machines = 0;
  int agent_cluster = 0;
  // No job asks for more.
  int most_gpus = 0;
};

Layout DrawLayout(Stage& stage);
v1::Config DrawConfig(Stage& stage, const Layout& layout);
// It may come after any job up to `last_job`.
v1::JobSpec DrawJob(Stage& stage, const Layout& layout, JobId last_job);
// Mostly one of the latest. There must be one.
JobId DrawEarlierJob(Stage& stage, JobId last_job);

}  // namespace berth::faults
