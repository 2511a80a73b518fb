#pragma once

// Snapshots of the core's state, for people to read and for restarts.

#include <cstdint>
#include <string>
#include <vector>

#include "core/explanation.h"
#include "core/node.h"
#include "core/policy.h"
#include "core/request.h"

namespace berth::core {

struct DomainName {
  std::string level;
  std::string domain;

  bool operator==(const DomainName&) const = default;
};

struct NodeView {
  Node node;
  // In the order of `node.resources`. Negative where the node is over-full.
  Amounts free;
  // Per device, the thousandths that jobs and occupants use.
  std::vector<int> device_use;
  std::vector<DomainName> topology;  // widest first, without the host
  std::vector<JobId> jobs;           // ascending, each once
  int occupants = 0;
  // A waiting job counts on its room.
  bool reserved = false;
  // What of it is offered again as other nodes (see Occupant::relet). A resource may repeat.
  Amounts relet;
  int relet_gpus = 0;
};

// Everything here includes the queues below.
struct QueueView {
  Queue queue;
  Amounts used;  // with "pods"
  int64_t used_gpu_milli = 0;
  std::vector<GpuTypeAmount> used_gpu_products;
  int64_t waiting = 0;
  int64_t running = 0;
  // Its part of its siblings' and its own decayed use, from 0 to 1.
  double share = 0;
};

// Waiting jobs of one queue that differ only in age and length.
struct WaitingGroup {
  std::string queue;
  int64_t jobs = 0;
  // Of them all.
  int64_t gpu_milli = 0;
  Time oldest = Time::max();
  // The first in line, and what keeps it waiting. With 0, the group is all that is left of a queue.
  JobId first = 0;
  Obstacle obstacle;
};

// One user's decayed use in one queue, in seconds of the whole cluster.
struct DecayedUse {
  std::string queue;
  std::string user;
  double seconds = 0;
};

}  // namespace berth::core
