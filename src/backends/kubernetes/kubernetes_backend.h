#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "control/backend.h"
#include "kube/write_leave.h"
#include "net/event_loop.h"

namespace berth::backends {

struct KubernetesOptions {
  // Empty: the credentials of the pod that this runs in, else KUBECONFIG, else ~/.kube/config.
  std::string kubeconfig;
  // Empty: the kubeconfig's current context.
  std::string context;
  // Tells this state folder's objects from other servers'. Lower-case letters and digits.
  std::string install_id;
  // As kube::Lease takes it. Empty: `install_id`.
  std::string lineage;
  // Write nothing to the cluster, and take no Lease.
  bool observe = false;
  // Only the server that holds this Lease acts.
  std::string lease_namespace;
  std::string lease_name;
  // Follows the Lease, for the sake of other clients of the cluster. May be null.
  std::shared_ptr<kube::WriteLeave> leave;
  // The path of berth-shim.
  std::string shim;
  // For an UploadCache.
  std::string uploads;
};

// A cluster's nodes, with replicas as pods. Fails only on unusable credentials: an API server that
// cannot be reached is reported as a health problem, and tried again.
Result<std::unique_ptr<control::Backend>> OpenKubernetesBackend(net::EventLoop& loop,
                                                                const KubernetesOptions& options);

}  // namespace berth::backends
