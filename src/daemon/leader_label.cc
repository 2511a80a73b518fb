#include "daemon/leader_label.h"

#include <utility>
#include <vector>

#include "base/log.h"
#include "kube/client.h"
#include "kube/json.h"

namespace berth::daemon {
namespace {

constexpr std::string_view kLeaderLabel = "berth.dev/leader";
// Tells this database's leaders from others in the namespace.
constexpr std::string_view kLeaderOfLabel = "berth.dev/leader-of";
constexpr Duration kLabelCheckInterval = std::chrono::seconds(10);
constexpr Duration kLabelRetryPause = std::chrono::seconds(1);

class LeaderLabel {
 public:
  LeaderLabel(std::unique_ptr<kube::Client> client, const ServerOptions& options,
              std::string install_id)
      : client_(std::move(client)), options_(options), install_id_(std::move(install_id)) {
    List();
  }

 private:
  void List() {
    calls_.clear();
    timer_ = client_->loop().After(kLabelCheckInterval, [this] { List(); });
    const std::string selector = fmt::format("{}={}", kLeaderOfLabel, install_id_);
    calls_.push_back(client_->Send({.path = kube::CorePath(options_.pod_namespace, "pods") +
                                            "?labelSelector=" + net::UrlEscape(selector)},
                                   [this](const Result<kube::Response>& listed) {
                                     if (Succeeded(listed))
                                       Mend(kube::JsonDocument(listed->body).root());
                                   }));
  }

  void Mend(kube::Json labelled) {
    bool is_labelled = false;
    for (const kube::Json pod : labelled["items"].items()) {
      const kube::Json metadata = pod["metadata"];
      if (metadata["name"].text() == options_.pod_name) {
        is_labelled = metadata["labels"][kLeaderLabel].text() == "true";
      } else {
        Label(metadata["name"].text(), "null", "null");
      }
    }
    if (!is_labelled) Label(options_.pod_name, kube::Quote("true"), kube::Quote(install_id_));
  }

  // The values are JSON.
  void Label(std::string_view pod, std::string_view leader, std::string_view of) {
    calls_.push_back(
        client_->Send({.method = "PATCH",
                       .path = kube::CorePath(options_.pod_namespace, "pods", pod),
                       .body = fmt::format(R"({{"metadata":{{"labels":{{"{}":{},"{}":{}}}}}}})",
                                           kLeaderLabel, leader, kLeaderOfLabel, of)},
                      [this](const Result<kube::Response>& patched) { Succeeded(patched); }));
  }

  bool Succeeded(const Result<kube::Response>& response) {
    if (response && response->ok()) return true;
    const std::string problem = kube::FailureMessage(response);
    if (std::exchange(last_problem_, problem) != problem) {
      LogWarning("cannot label pod {} as the leader yet: {}", options_.pod_name, problem);
    }
    timer_ = client_->loop().After(kLabelRetryPause, [this] { List(); });
    return false;
  }

  const std::unique_ptr<kube::Client> client_;
  const ServerOptions& options_;
  const std::string install_id_;
  std::vector<kube::Call> calls_;
  Subscription timer_;
  std::string last_problem_;
};

}  // namespace

Result<Subscription> LabelAsLeader(net::EventLoop& loop, const ServerOptions& options,
                                   const std::string& install_id) {
  // Not under the Lease: a leader that lacks it must be reachable, to say so.
  BERTH_ASSIGN(kube::Access access, kube::FindAccess(options.kubeconfig, options.kube_context));
  BERTH_ASSIGN(auto client, kube::Client::Open(loop, std::move(access)));
  return std::make_shared<LeaderLabel>(std::move(client), options, install_id);
}

}  // namespace berth::daemon
