#include "backends/kubernetes/workloads/stopper.h"

#include <utility>

#include "base/log.h"

namespace berth::backends::kubernetes {
namespace {

kube::Request Evict(const Member& pod) {
  return {.method = "POST",
          .path = kube::CorePath(pod.name_space, "pods", pod.name) + "/eviction",
          .body = fmt::format(R"({{"apiVersion":"policy/v1","kind":"Eviction",)"
                              R"("metadata":{{"name":{}}},)"
                              R"("deleteOptions":{{"preconditions":{{"uid":{}}}}}}})",
                              kube::Quote(pod.name), kube::Quote(pod.uid)),
          .ignores_retry_after = true};
}

}  // namespace

void Stopper::Stop(Member& pod, Means means, Duration delay) {
  Order& order = orders_[&pod] = {.pod = pod.shared_from_this(), .means = means};
  order.step = std::make_unique<Step>(
      client_, [this, &order] { Wake(order, Duration::zero()); },
      [&order](const std::string& problem) {
        if (std::exchange(order.complaint, problem) == problem) return;
        LogWarning("cannot stop pod {}/{} yet: {}", order.pod->name_space, order.pod->name,
                   problem);
      });
  Wake(order, delay);
}

void Stopper::Wake(Order& order, Duration delay) {
  order.waking = client_.loop().After(delay, [this, &order] { Advance(order); });
}

void Stopper::Advance(Order& order) {
  const Member& pod = *order.pod;
  if (order.done || pod.gone || pod.deleting || pod.finished()) {
    orders_.erase(&pod);
    return;
  }
  order.step->Send(
      order.means == Means::kEviction
          ? Evict(pod)
          : DeletePod({.uid = pod.uid, .name = pod.name, .name_space = pod.name_space}),
      [&order](const kube::Response& response) {
        // A conflict is with another pod of its name, unless the watch says otherwise.
        order.done = response.ok() || response.status == 404;
        if (order.done) return;
        if (response.status != 409) {
          LogError("cannot stop pod {}/{}: {}", order.pod->name_space, order.pod->name,
                   kube::RefusalMessage(response));
        }
        order.step->Pause();
      });
}

}  // namespace berth::backends::kubernetes
