#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "berth/internal/backend.pb.h"
#include "kube/client.h"
#include "kube/json.h"

namespace berth::backends::kubernetes {

// What pods' volumes mean for their placement, and the binding of claims that wait for a node.
class Volumes {
 public:
  struct Listener {
    // What Describe gives for this pod has changed, because of another object.
    std::function<void(const std::string& uid)> on_change;
    // What AddLimits gives for this node has changed.
    std::function<void(const std::string& node)> on_limits_changed;
    Task on_problem_changed;
    // A node as it was last reported. Null if it is not known.
    std::function<const internal::Node*(const std::string& name)> find_node;
  };

  struct Seat {
    std::string pod_uid;
    std::string node;
  };

  Volumes(kube::Client& client, Listener listener);
  ~Volumes();

  // As in PodRuleBook. Pods without claims or disks cost nothing.
  void Observe(kube::Json pod);
  void Forget(const std::string& uid);
  // Adds the pod's rules to `rules`. Fails if it must wait wherever there is room, as for a missing
  // claim, with a message that names the claim.
  Result<> Describe(const std::string& uid, internal::PodRules& rules) const;
  // Adds a resource for each driver that limits the node's volumes.
  void AddLimits(internal::Node& node) const;

  // Whether the pod has a claim that is not bound yet.
  bool NeedsBinding(const std::string& uid) const;
  // Binds or provisions all such claims of a gang. `done` comes later: when all are bound to
  // volumes that suit their nodes, or when that has failed or taken too long, naming the claim.
  // `on_wait` says what it waits for. Dropping the subscription gives up.
  [[nodiscard]] Subscription Bind(const std::vector<Seat>& seats,
                                  std::function<void(const std::string& message)> on_wait,
                                  Callback<> done);

  // Why its view of the cluster cannot be trusted; empty if it can.
  const std::string& problem() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace berth::backends::kubernetes
