#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "backends/kubernetes/step.h"
#include "backends/kubernetes/workloads/model.h"

namespace berth::backends::kubernetes {

// Evicts or deletes pods, and keeps trying until each is on its way out or has finished.
class Stopper {
 public:
  enum class Means {
    // Respects disruption budgets, and sets the DisruptionTarget condition.
    kEviction,
    kDeletion,
  };

  explicit Stopper(kube::Client& client) : client_(client) {}

  // Replaces an earlier order for the pod.
  void Stop(Member& pod, Means means, Duration delay = {});

 private:
  struct Order {
    std::shared_ptr<Member> pod;
    Means means = Means::kEviction;
    bool done = false;
    std::string complaint;
    Subscription waking;
    std::unique_ptr<Step> step;
  };

  void Wake(Order& order, Duration delay);
  void Advance(Order& order);

  kube::Client& client_;
  std::unordered_map<const Member*, Order> orders_;
};

}  // namespace berth::backends::kubernetes
