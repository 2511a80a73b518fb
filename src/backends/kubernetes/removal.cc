#include "backends/kubernetes/removal.h"

#include <utility>

#include "base/log.h"

namespace berth::backends::kubernetes {

Removal::Removal(kube::Client& client, const Site& site, Pods pods, Task done)
    : client_(client),
      requests_{
          {.method = "DELETE",
           .path = kube::CorePath(site.name_space, "pods") + "?labelSelector=" + site.Selector(),
           .body = pods == Pods::kAtOnce ? R"({"gracePeriodSeconds":0})" : "{}"},
          {.method = "DELETE", .path = site.Path("configmaps"), .body = "{}"},
          {.method = "DELETE", .path = site.Path("services"), .body = "{}"},
      },
      done_(std::move(done)),
      step_(
          client, [this] { Next(); },
          [name = site.Name()](const std::string& problem) {
            LogWarning("cannot remove {} yet: {}", name, problem);
          }) {
  Next();
}

void Removal::Next() {
  if (requests_.empty()) {
    finishing_ = client_.loop().After(Duration::zero(), done_);
    return;
  }
  step_.Send(requests_.front(), [this](const kube::Response& response) {
    if (!response.ok() && response.status != 404) {
      LogError("cannot delete {}: {}", requests_.front().path, kube::RefusalMessage(response));
    }
    requests_.pop_front();
  });
}

}  // namespace berth::backends::kubernetes
