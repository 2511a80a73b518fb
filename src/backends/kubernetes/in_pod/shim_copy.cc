#include "backends/kubernetes/in_pod/shim_copy.h"

#include "base/digest.h"
#include "base/files.h"
#include "kube/json.h"
#include "net/base64.h"

namespace berth::backends::kubernetes {
namespace {

constexpr size_t kMaxConfigMapBytes = 1 << 20;
constexpr size_t kNameHashDigits = 16;

// As Kubernetes names it. Where this is empty, the node's own error has to tell.
constexpr std::string_view kArchitecture =
#if defined(__x86_64__)
    "amd64";
#elif defined(__aarch64__)
    "arm64";
#else
    "";
#endif

}  // namespace

Result<ShimCopy> ShimCopy::Load(const std::string& path) {
  BERTH_ASSIGN(const std::string program, ReadFile(path));
  if (program.size() > kMaxConfigMapBytes) {
    return Invalid("{} is larger than the 1 MiB that a ConfigMap holds; use a release build", path);
  }
  ShimCopy copy;
  copy.shared_name_ = "berth-shim-" + Sha256Hex(program).substr(0, kNameHashDigits);
  copy.base64_ = net::EncodeBase64(program);
  return copy;
}

std::string ShimCopy::SharedConfigMap() const { return ConfigMap(shared_name_, ""); }

std::string ShimCopy::OwnedConfigMap(const std::string& name, const std::string& owner_name,
                                     const std::string& owner) const {
  return ConfigMap(
      name, fmt::format(
                R"(,"ownerReferences":[{{"apiVersion":"v1","kind":"Service","name":{},"uid":{}}}])",
                kube::Quote(owner_name), kube::Quote(owner)));
}

std::string ShimCopy::ConfigMap(const std::string& name, const std::string& more_metadata) const {
  return fmt::format(R"({{"apiVersion":"v1","kind":"ConfigMap","immutable":true,)"
                     R"("metadata":{{"name":{},"labels":{{"app.kubernetes.io/managed-by":"berth",)"
                     R"("app.kubernetes.io/component":"shim"}}{}}},)"
                     R"("binaryData":{{"berth-shim":"{}"}}}})",
                     kube::Quote(name), more_metadata, base64_);
}

Result<> CheckShimRunsOn(const internal::Node& node) {
  const auto label = node.labels().find("kubernetes.io/arch");
  if (kArchitecture.empty() || label == node.labels().end() || label->second == kArchitecture) {
    return {};
  }
  return Fail(
      ErrorCode::kRefused,
      "node {0} is {1}, but this server's berth-shim runs only on {2}; keep the job on such "
      "nodes with --node-selector kubernetes.io/arch={2}",
      node.name(), label->second, kArchitecture);
}

}  // namespace berth::backends::kubernetes
