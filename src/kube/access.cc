#include "kube/access.h"

#include <unistd.h>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "kube/kubeconfig.h"

namespace berth::kube {
namespace {

constexpr const char* kServiceAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount";

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

Result<Access> FindAccess(const std::string& kubeconfig, const std::string& context) {
  if (!kubeconfig.empty()) return ReadKubeconfig({kubeconfig}, context);

  const std::string host = OwnVariable("KUBERNETES_SERVICE_HOST");
  const std::string port = OwnVariable("KUBERNETES_SERVICE_PORT");
  if (context.empty() && !host.empty() && !port.empty()) {
    Access access = ServiceAccountAccess(host, port, kServiceAccountFolder);
    if (Exists(access.token.path)) return access;
  }

  std::string candidates = OwnVariable("KUBECONFIG");
  if (candidates.empty()) candidates = OwnVariable("HOME") + "/.kube/config";
  std::vector<std::string> paths;
  for (const std::string_view path : Split(candidates, ':')) {
    if (Exists(std::string(path))) paths.emplace_back(path);
  }
  if (paths.empty()) {
    return Fail(ErrorCode::kNotFound,
                "found no Kubernetes credentials: no service account is mounted, and {} does not "
                "exist; name a kubeconfig with --kubeconfig",
                candidates);
  }
  return ReadKubeconfig(paths, context);
}

Access ServiceAccountAccess(const std::string& host, const std::string& port,
                            const std::string& folder) {
  Access access{
      .origin = "the pod's service account",
      .server = fmt::format("https://{}:{}", host.contains(':') ? "[" + host + "]" : host, port),
      .authorities = {.path = folder + "/ca.crt"},
      .token = {.path = folder + "/token"},
  };
  if (const auto name = ReadFile(folder + "/namespace")) access.name_space = Trim(*name);
  return access;
}

}  // namespace berth::kube
