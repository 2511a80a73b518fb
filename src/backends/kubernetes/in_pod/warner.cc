#include "backends/kubernetes/in_pod/warner.h"

#include <utility>

#include "backends/kubernetes/in_pod/outfit.h"
#include "backends/kubernetes/in_pod/pod_tools.h"
#include "base/log.h"

namespace berth::backends::kubernetes {
namespace {

// They span about a minute.
constexpr int kMaxTries = 10;

}  // namespace

Warner::Warner(Context& context, const std::deque<Replica>& replicas, int signal)
    : context_(context),
      replicas_(replicas),
      signal_(signal),
      has_shim_(NeedsShim(context.start)),
      step_(context.client, context.wake,
            [this](const std::string& problem) { Complain(problem); }) {}

void Warner::Advance(const std::string& owner) {
  if (finished_ || step_.busy()) return;
  if (!has_shim_) return SupplyShim(owner);
  finished_ = true;
  for (int i = 0; i < context_.start.replicas_size(); ++i) {
    const internal::Node* node = context_.view.FindNode(context_.start.replicas(i).node());
    const Result<> runs = node == nullptr ? Result<>() : CheckShimRunsOn(*node);
    runs ? Signal(i) : Complain(runs.error().message);
  }
}

void Warner::SupplyShim(const std::string& owner) {
  const Result<ShimCopy>& shim = context_.tools.Shim();
  if (!shim) {
    finished_ = true;
    return Complain(shim.error().message);
  }
  const Site& site = context_.site;
  step_.Send({.method = "POST",
              .path = kube::CorePath(site.name_space, "configmaps"),
              .body = shim->OwnedConfigMap(LateShimName(site), site.Name(), owner)},
             [this](const kube::Response& response) {
               has_shim_ =
                   response.ok() ||
                   kube::JsonDocument(response.body).root()["reason"].text() == "AlreadyExists";
               if (has_shim_) return;
               if (response.status == 409) return step_.Pause();
               finished_ = true;
               Complain(kube::RefusalMessage(response));
             });
}

void Warner::Signal(int index) {
  const Replica& replica = replicas_[index];
  if (!replica.started() || replica.ending() || replica.pod() == nullptr) return;
  const OwnPod& pod = *replica.pod();
  Messenger& messenger = messengers_[index];
  const bool is_late = !NeedsShim(context_.start);
  if (is_late) {
    // By itself a kubelet looks at a running pod's volumes only about once a minute.
    messenger.nudge = context_.client.Send(
        Annotate(kube::CorePath(pod.name_space, "pods", pod.name), "berth.dev/warned",
                 std::to_string(context_.client.loop().Now().time_since_epoch().count())),
        [](const Result<kube::Response>& /*the_next_try_repeats_it*/) {});
  }
  const auto done = [this, index](const Result<>& sent) {
    if (sent) return;
    const bool hopeless = sent.error().code == ErrorCode::kDenied;
    hopeless || messengers_[index].tries == kMaxTries ? Complain(sent.error().message)
                                                      : Signal(index);
  };
  const bool is_first = ++messenger.tries == 1;
  messenger.errand = std::make_unique<Errand>(
      context_.tools.credentials, context_.tools.signal_turns,
      Errand::Options{.where = {pod.name_space, pod.name, std::string(kContainerName)},
                      .arguments = {"signal", std::to_string(signal_)},
                      .delay = is_first && !is_late ? Duration::zero() : messenger.backoff.Next(),
                      .done = done});
}

void Warner::Complain(const std::string& cause) const {
  LogWarning("cannot send job {} its warning signal: {}", context_.site.id.job, cause);
}

}  // namespace berth::backends::kubernetes
