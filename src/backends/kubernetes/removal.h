#pragma once

#include <deque>

#include "backends/kubernetes/names.h"
#include "backends/kubernetes/step.h"

namespace berth::backends::kubernetes {

// Deletes an attempt's objects. Its Service goes last, so that a sweep finds an interrupted one.
class Removal {
 public:
  enum class Pods {
    kGracefully,
    // Only for pods that never ran: their names are free again at once.
    kAtOnce,
  };

  // `done` may destroy this.
  Removal(kube::Client& client, const Site& site, Pods pods, Task done);

 private:
  void Next();

  kube::Client& client_;
  std::deque<kube::Request> requests_;
  Task done_;
  Subscription finishing_;
  Step step_;
};

}  // namespace berth::backends::kubernetes
