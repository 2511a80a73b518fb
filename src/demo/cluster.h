#pragma once

// The demo's made-up cluster: its nodes, pools and queues.

#include <cstdint>
#include <string>
#include <vector>

#include "berth/internal/backend.pb.h"

namespace berth::demo {

struct Cluster {
  // Quotas and workloads are written for this many nodes, and scaled to the number there is.
  static constexpr int kUsualNodes = 96;
  static constexpr int kFewestNodes = 32;
  static constexpr int kMostNodes = 20'000;

  double scale() const { return static_cast<double>(nodes) / kUsualNodes; }
  // A large cluster has larger blocks, and gangs to match.
  int gang_factor() const { return nodes < 1000 ? 1 : 4; }

  std::vector<internal::Node> Nodes() const;
  // In YAML.
  std::string Config() const;

  int nodes = kUsualNodes;
  // Of all that is left to chance.
  uint64_t seed = 1;
};

}  // namespace berth::demo
