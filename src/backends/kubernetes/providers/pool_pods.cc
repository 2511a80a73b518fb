#include "backends/kubernetes/providers/pool_pods.h"

#include <utility>

#include "backends/kubernetes/providers/pool_labels.h"
#include "backends/kubernetes/step.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"

namespace berth::backends::kubernetes {
namespace {

ErrorCode CodeOfAnswer(const Result<kube::Response>& response) {
  if (kube::IsTransient(response)) return ErrorCode::kUnavailable;
  if (response->status == 404) return ErrorCode::kNotFound;
  return response->status == 409 ? ErrorCode::kConflict : ErrorCode::kRefused;
}

std::string ContainerTrouble(kube::Json container) {
  const kube::Json waiting = container["state"]["waiting"];
  if (!waiting["message"].text().empty()) {
    return fmt::format("{}: {}", waiting["reason"].text(), waiting["message"].text());
  }
  const kube::Json ended = container["state"]["terminated"];
  if (ended["exitCode"].integer() == 0) return "";
  return fmt::format("its container {} exited with {} ({}): {}", container["name"].text(),
                     ended["exitCode"].integer(), ended["reason"].text(),
                     Split(Trim(ended["message"].text()), '\n').back());
}

}  // namespace

kube::Request MarkUnschedulable(std::string_view name_space, std::string_view name,
                                std::string_view version, std::string_view message) {
  const auto now = std::chrono::nanoseconds(WallClock().time_since_epoch());
  return {.method = "PATCH",
          .path = kube::CorePath(name_space, "pods", name) + "/status",
          .body = fmt::format(
              R"({{"metadata":{{"resourceVersion":{}}},"status":{{"conditions":[)"
              R"({{"type":"PodScheduled","status":"False","reason":"Unschedulable",)"
              R"("message":{},"lastTransitionTime":"{}"}}]}}}})",
              kube::Quote(version), kube::Quote(message), kube::FormatTimestamp(now.count())),
          .is_strategic_patch = true};
}

std::string PodTrouble(kube::Json pod) {
  const kube::Json status = pod["status"];
  if (!status["message"].text().empty()) return Printable(status["message"].text());
  for (const char* kind : {"initContainerStatuses", "containerStatuses"}) {
    for (const kube::Json container : status[kind].items()) {
      if (const std::string trouble = ContainerTrouble(container); !trouble.empty()) {
        return Printable(trouble);
      }
    }
  }
  const kube::Json scheduled = status["conditions"].Find("type", "PodScheduled");
  return scheduled["status"].text() == "False" ? Printable(scheduled["message"].text()) : "";
}

PoolPods::PoolPods(net::EventLoop& loop, PodProviderOptions options, const v1::Config& config,
                   const v1::PoolConfig& pool)
    : loop_(loop),
      options_(std::move(options)),
      name_space_(pool.has_workers() ? pool.workers().namespace_()
                                     : pool.placeholders().namespace_()),
      manifests_(options_.install_id, config, pool, OwnVariable("BERTH_IMAGE")) {
  if (name_space_.empty()) name_space_ = config.kubernetes().namespace_();
}

Result<> PoolPods::OpenClient() {
  BERTH_ASSIGN(kube::Access access, kube::FindAccess(options_.kubeconfig, options_.context));
  if (name_space_.empty()) name_space_ = access.name_space;
  access.leave = options_.leave;
  BERTH_ASSIGN(client_, kube::Client::Open(loop_, std::move(access)));
  return {};
}

template <typename T>
bool PoolPods::Connect(const Callback<T>& done) {
  const Result<> opened = client_ ? Result<>() : OpenClient();
  if (opened) return true;
  const auto timer = calls_.emplace(calls_.end());
  *timer = loop_.After({}, [this, timer, done, error = opened.error()] {
    const Subscription finishing = std::move(*timer);
    calls_.erase(timer);
    done(std::unexpected(error));
  });
  return false;
}

void PoolPods::Send(kube::Request request, std::string action, Callback<kube::Json> done) {
  const auto call = calls_.emplace(calls_.end());
  *call = client_->Send(
      std::move(request), [this, call, action = std::move(action),
                           done = std::move(done)](const Result<kube::Response>& response) {
        const Subscription finishing = std::move(*call);
        calls_.erase(call);
        if (!response || !response->ok()) {
          return done(Fail(CodeOfAnswer(response), "cannot {} in namespace {}: {}", action,
                           name_space_, kube::FailureMessage(response)));
        }
        const kube::JsonDocument answer(response->body, kube::JsonDocument::ManagedFields::kSkip);
        done(answer.root());
      });
}

// Asked for every pod, since one whose owner has been deleted would be collected at once.
void PoolPods::FindOwner(const Callback<std::string>& done) {
  const auto answer = [done](const Result<kube::Json>& owner) {
    owner ? done((*owner)["metadata"]["uid"].string()) : done(std::unexpected(owner.error()));
  };
  const std::string path = kube::CorePath(name_space_, "configmaps");
  Send({.method = "POST", .path = path, .body = manifests_.Owner()}, "create a ConfigMap",
       [this, answer, path](const Result<kube::Json>& made) {
         if (made || made.error().code != ErrorCode::kConflict) return answer(made);
         Send({.path = path + "/" + manifests_.OwnerName()}, "read a ConfigMap", answer);
       });
}

void PoolPods::Create(const Writer& write, const Callback<kube::Json>& done) {
  if (!Connect(done)) return;
  FindOwner([this, write, done](const Result<std::string>& owner) {
    if (!owner) return done(std::unexpected(owner.error()));
    Send({.method = "POST", .path = kube::CorePath(name_space_, "pods"), .body = write(*owner)},
         "create a pod", done);
  });
}

void PoolPods::List(const Callback<std::vector<kube::Json>>& done) {
  if (!Connect(done)) return;
  const std::string path =
      kube::CorePath(name_space_, "pods") + "?labelSelector=" + manifests_.Selector();
  Send({.path = path}, "list pods", [this, done](const Result<kube::Json>& list) {
    if (!list) return done(std::unexpected(list.error()));
    std::vector<kube::Json> pods;
    for (const kube::Json pod : (*list)["items"].items()) {
      const kube::Json metadata = pod["metadata"];
      const std::string_view phase = pod["status"]["phase"].text();
      const bool ended = phase == "Failed" || phase == "Succeeded";
      // That is when its grace ends. On a node that is lost, it stays for ever.
      const std::optional<Time> deletion = metadata["deletionTimestamp"].time();
      if (!deletion || (!ended && *deletion > loop_.Now())) pods.push_back(pod);
      if (!ended || deletion) continue;
      const std::string trouble = PodTrouble(pod);
      LogWarning("pool {}: pod {} has ended{}{}", manifests_.pool().name(), metadata["name"].text(),
                 trouble.empty() ? "" : ": ", trouble);
      Discard(metadata["name"].string(), metadata["uid"].string());
    }
    done(std::move(pods));
  });
}

void PoolPods::Delete(const std::string& machine, const Callback<>& done) {
  if (!Connect(done)) return;
  const std::string path =
      fmt::format("{}?labelSelector={},{}%3D{}", kube::CorePath(name_space_, "pods"),
                  manifests_.Selector(), kMachineLabel, machine);
  Send({.method = "DELETE", .path = path}, "delete pods", [done](const Result<kube::Json>& answer) {
    answer ? done({}) : done(std::unexpected(answer.error()));
  });
}

void PoolPods::Discard(const std::string& name, const std::string& uid) {
  Send(DeletePod({.uid = uid, .name = name, .name_space = name_space_}), "delete the pod " + name,
       [](const Result<kube::Json>& answer) {
         if (!answer && answer.error().code != ErrorCode::kNotFound) {
           LogWarning("{}", answer.error().message);
         }
       });
}

}  // namespace berth::backends::kubernetes
