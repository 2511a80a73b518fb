#pragma once

#include <memory>

#include "backends/kubernetes/kubernetes_backend.h"
#include "control/backend.h"
#include "kube/client.h"

namespace berth::backends::kubernetes {

// `backend`, connected once the Lease is first held, and healthy only while it is. `client` is the
// backend's own, which writes only then.
std::unique_ptr<control::Backend> UnderLease(std::unique_ptr<control::Backend> backend,
                                             kube::Client& client,
                                             const KubernetesOptions& options);

}  // namespace berth::backends::kubernetes
