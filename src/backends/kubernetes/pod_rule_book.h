#pragma once

#include <functional>
#include <memory>
#include <string>

#include "berth/internal/pod_rules.pb.h"
#include "kube/client.h"
#include "kube/json.h"

namespace berth::backends::kubernetes {

// Turns what pods say about nodes and about each other into PodRules: selectors, tolerations,
// affinities, topology spread and host ports.
class PodRuleBook {
 public:
  struct Listener {
    // What Describe gives for this pod has changed, because of another object. It may be called
    // from inside Observe and Forget, and may call Describe. Pass such changes on before the pod
    // that was observed, whose rules may rest on them.
    std::function<void(const std::string& uid)> on_change;
    Task on_problem_changed;
  };

  PodRuleBook(kube::Client& client, Listener listener);
  ~PodRuleBook();

  // For every pod that holds room, or that waits for Berth, whenever it comes or changes.
  void Observe(kube::Json pod);
  // For one that is finished or gone. An unknown UID is ignored.
  void Forget(const std::string& uid);
  // Adds the pod's rules to `rules`. Fails if one is not understood, or depends on objects that are
  // not known yet; the pod then waits with that message.
  Result<> Describe(const std::string& uid, internal::PodRules& rules) const;

  // Why its view of the cluster cannot be trusted; empty if it can.
  const std::string& problem() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace berth::backends::kubernetes
