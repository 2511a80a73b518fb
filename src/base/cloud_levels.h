#pragma once

#include <string>
#include <vector>

namespace berth {

// A node's domain is named by the first of `labels` that it has.
struct CloudLevel {
  std::string name;
  std::vector<std::string> labels;
};

// The topology levels that are recognised without configuration, widest first. The values of their
// labels are unique within a cluster.
inline const std::vector<CloudLevel>& CloudLevels() {
  static const std::vector<CloudLevel> levels = {
      {"region", {"topology.kubernetes.io/region"}},
      {"zone", {"topology.kubernetes.io/zone"}},
      {"fabric",
       {"topology.k8s.aws/network-node-layer-1", "fabric.topograph.run/tier-2",
        "network.topology.nvidia.com/core", "oci.oraclecloud.com/rdma.hpc_island_id",
        "topology.nebius.com/gpu-cluster-id"}},
      {"block",
       {"topology.k8s.aws/network-node-layer-2", "cloud.google.com/gce-topology-block",
        "fabric.topograph.run/tier-1", "network.topology.nvidia.com/spine",
        "oci.oraclecloud.com/rdma.network_block_id", "topology.nebius.com/tier-2"}},
      {"rack",
       {"topology.k8s.aws/network-node-layer-3", "cloud.google.com/gce-topology-subblock",
        "fabric.topograph.run/tier-0", "network.topology.nvidia.com/leaf",
        "oci.oraclecloud.com/rdma.local_block_id", "topology.nebius.com/tier-1"}},
      {"clique",
       {"nvidia.com/gpu.clique", "topology.k8s.aws/ultraserver-id",
        "accelerator.topograph.run/domain", "network.topology.nvidia.com/accelerator"}},
      {"chassis",
       {"cloud.google.com/gce-topology-host", "accelerator.topograph.run/sub-domain",
        "oci.oraclecloud.com/host.rack_id", "topology.nebius.com/tier-0"}},
  };
  return levels;
}

}  // namespace berth
