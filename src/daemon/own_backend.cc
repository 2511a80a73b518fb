#include "daemon/own_backend.h"

#include "backends/kubernetes/kubernetes_backend.h"
#include "backends/local/local_backend.h"

namespace berth::daemon {

Result<std::unique_ptr<control::Backend>> OpenOwnBackend(
    net::EventLoop& loop, const ServerOptions& options, const StateFolder& folder,
    const Installation& installation, const std::shared_ptr<kube::WriteLeave>& leave) {
  if (options.backend == kNoBackend) return nullptr;
  BERTH_ASSIGN(const std::string shim, SiblingProgram("berth-shim"));
  if (options.backend == kKubernetesBackend) {
    return backends::OpenKubernetesBackend(loop, {.kubeconfig = options.kubeconfig,
                                                  .context = options.kube_context,
                                                  .install_id = installation.id(),
                                                  .lineage = installation.lineage(),
                                                  .observe = options.observe,
                                                  .lease_namespace = options.lease_namespace,
                                                  .lease_name = options.lease_name,
                                                  .leave = leave,
                                                  .shim = shim,
                                                  .uploads = folder.uploads()});
  }
  return backends::OpenLocalBackend(loop, {.folder = folder.replicas(),
                                           .shim = shim,
                                           .uploads = folder.uploads(),
                                           .accounts = AccountsOf(options.service.tenancy)});
}

}  // namespace berth::daemon
