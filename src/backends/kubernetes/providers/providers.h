#pragma once

// What the sizer grows pools with on the server's own cluster.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "berth/v1/cluster.pb.h"
#include "berth/v1/config.pb.h"
#include "kube/write_leave.h"
#include "net/event_loop.h"
#include "sizer/provider.h"

namespace berth::backends {

struct PodProviderOptions {
  // As in KubernetesOptions.
  std::string kubeconfig;
  std::string context;
  std::string install_id;
  std::shared_ptr<kube::WriteLeave> leave;
  // Agents reach the server without TLS.
  bool insecure = false;
  // The nodes as the scheduler sees them now.
  std::function<std::vector<v1::Node>()> nodes;
};

// `pool` is one of `config`, which has been checked. These list and delete only pods with the
// labels of this install and this pool.

// Each machine is a pod that runs an agent.
std::unique_ptr<sizer::Provider> MakeWorkerPods(net::EventLoop& loop,
                                                const PodProviderOptions& options,
                                                const v1::Config& config,
                                                const v1::PoolConfig& pool);
// Each machine is a node that the cluster's autoscaler adds for a pod, and keeps for another.
std::unique_ptr<sizer::Provider> MakePlaceholders(net::EventLoop& loop,
                                                  const PodProviderOptions& options,
                                                  const v1::Config& config,
                                                  const v1::PoolConfig& pool);

}  // namespace berth::backends
