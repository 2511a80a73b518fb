#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/kubernetes/context.h"
#include "backends/kubernetes/manifests.h"
#include "backends/kubernetes/step.h"
#include "kube/log_follower.h"

namespace berth::backends::kubernetes {

// One replica and its pod. Create, Bind, Nudge and Follow each take the next step if there is one,
// and may be called at any time.
class Replica {
 public:
  Replica(Context& context, int index);

  // Null until it has one.
  const OwnPod* pod() const { return pod_ ? &*pod_ : nullptr; }
  bool busy() const { return step_.busy(); }
  bool started() const { return started_; }
  // How it ends is settled.
  bool ending() const { return ending_.has_value(); }
  bool ended() const { return ended_; }
  // False only if its command certainly has not run.
  bool MayHaveRun() const;
  // What has become of its pod or node, if that keeps it from ever starting. Else empty.
  std::string Obstacle() const;

  // The first pod that it is given is its own. Others of that name are ignored.
  void Adopt(const OwnPod& pod);
  void Observe(const OwnPod& pod, bool gone);
  // Its pod may have come and gone unseen.
  void Doubt();
  // An earlier server may have bound its pod, so if that is missing, it is lost.
  void AssumeBound();
  void ConfirmOutput(const std::string& cursor);

  void Create(const Manifests& manifests, const std::string& owner);
  void Bind();
  // Makes the kubelet try a held container again, which by itself it does only every ten seconds.
  void Nudge();
  // Reports its start, output and end. `held`: the gate is known to be shut.
  void Follow(bool stopping, bool held);

  // Says what it is waiting for.
  void Report(const std::string& wait);
  // Settles its end, which is reported after its last output.
  void End(internal::Ended ended);
  // The controller no longer counts its pod.
  void Release();

 private:
  const std::string& node() const { return context_.start.replicas(index_).node(); }
  std::string PodPath() const;
  bool NodeIsGone() const;
  void Fetch();
  void Stop(bool held);
  void AwaitTermination(bool stopping);
  void FollowOutput();
  void AnnounceEnd();
  template <typename Message>
  void Address(Message& message) const;

  Context& context_;
  const int index_;
  std::optional<OwnPod> pod_;
  bool gone_ = false;
  bool must_fetch_ = false;
  // It is bound, or may be.
  bool exposed_ = false;
  // This server saw it through from its binding.
  bool bound_here_ = false;
  bool started_ = false;
  bool start_announced_ = false;
  bool stop_sent_ = false;
  bool overdue_ = false;
  bool ended_ = false;
  std::optional<internal::Ended> ending_;
  std::string last_wait_;
  Duration nudge_interval_;
  Subscription nudge_timer_;
  Subscription termination_timer_;
  std::unique_ptr<kube::LogFollower> output_;
  Step step_;
};

}  // namespace berth::backends::kubernetes
