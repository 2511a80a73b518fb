#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "backends/kubernetes/names.h"
#include "control/backend.h"
#include "kube/informer.h"
#include "kube/pod.h"

namespace berth::backends::kubernetes {

// A pod that this server made.
struct OwnPod : kube::Pod {
  kube::PodStatus status;
};

OwnPod ReadOwnPod(kube::Json pod);

// Follows the cluster's nodes and pods. It reports nodes, and every pod that holds room and is not
// claimed, to the controller. Of other people's pods it keeps only a fingerprint.
class ClusterView {
 public:
  // By UID.
  using Pods = std::map<std::string, OwnPod>;

  struct Listener {
    control::Backend::EventSink emit;
    // `gone` comes with the pod's last known state.
    std::function<void(AttemptId, const OwnPod&, bool gone)> on_own_pod;
    // Pods were listed afresh, or a node went away, or `problem` changed.
    std::function<void(bool relisted)> on_change;
  };

  ClusterView(kube::Client& client, std::string install_id, Listener listener);

  // Why the view cannot be trusted; empty if it can.
  const std::string& problem() const;
  bool current() const { return problem().empty(); }

  bool HasNode(const std::string& name) const { return nodes_.contains(name); }
  const std::map<AttemptId, Pods>& own_pods() const { return own_pods_; }
  // Null if it has not been seen, or is gone.
  const OwnPod* FindPod(AttemptId id, const std::string& uid) const;

  // The controller counts a claimed pod as a replica, so it is no occupant.
  void Claim(const std::string& uid);
  void Release(AttemptId id, const std::string& uid);

 private:
  void OnNode(kube::Json object);
  void OnNodeGone(const std::string& name);
  void OnPod(kube::Json object);
  void OnPodGone(const std::string& uid);
  void Count(const kube::Pod& pod);
  void Discount(const std::string& uid);

  const std::string install_id_;
  const Listener listener_;
  // Fingerprints of what was last reported, by node name and by pod UID.
  std::unordered_map<std::string, size_t> nodes_;
  std::unordered_map<std::string, size_t> occupants_;
  std::unordered_set<std::string> claimed_;
  std::map<AttemptId, Pods> own_pods_;
  std::unordered_map<std::string, AttemptId> owners_;
  kube::Informer node_informer_;
  kube::Informer pod_informer_;
};

}  // namespace berth::backends::kubernetes
