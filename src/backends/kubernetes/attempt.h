#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "backends/kubernetes/context.h"
#include "backends/kubernetes/gate.h"
#include "backends/kubernetes/in_pod/delivery.h"
#include "backends/kubernetes/in_pod/warner.h"
#include "backends/kubernetes/inquiry.h"
#include "backends/kubernetes/manifests.h"
#include "backends/kubernetes/removal.h"
#include "backends/kubernetes/replica.h"
#include "backends/kubernetes/step.h"

namespace berth::backends::kubernetes {

// Sees one attempt through: its Service, all its pods, a recount, a mark on the Service, the
// bindings, the upload, the gate. Each step is decided from what is known of the cluster, so a
// restarted server goes on where the last one stopped. Once the mark is there no pod is ever
// created again, which is why nothing runs twice.
class Attempt {
 public:
  struct Hooks {
    // Whether pods of finished attempts are about to be deleted from its nodes.
    std::function<bool(const internal::Start&)> awaits_removal;
    // Every replica has ended. May be called repeatedly.
    Task on_ended;
    // It is gone from the cluster, and the controller is about to be told. Destroy it later.
    Task on_withdrawn;
  };

  Attempt(Context context, Hooks hooks);

  const Site& site() const { return context_.site; }
  const internal::Start& start() const { return context_.start; }

  // Null if there is no such replica.
  std::shared_ptr<Doorway> FindDoorway(uint32_t replica) const;

  void Stop(const internal::Stop& stop);
  void Warn(int signal);
  void ConfirmOutput(const internal::OutputSaved& saved);
  void Observe(const OwnPod& pod, bool gone);
  void OnViewChanged(bool relisted);

 private:
  Context Connect(Context context);
  void Wake();
  void Reconcile();
  void CheckObstacles();
  void FindService();
  void Prepare();
  void CreateService();
  void CreateGangSecret();
  bool Recount();
  void Mark(std::string_view stage, std::function<void(const kube::Response&)> done);
  void Commit();
  void OnRefused(int replica, const kube::Response& response);
  bool CanWithdraw() const;
  void BeginWithdrawal(std::string message, Duration pause);
  void Withdraw();
  void FinishWithdrawal();

  Context context_;
  const Hooks hooks_;
  const Manifests manifests_;
  const Time patience_end_;
  std::deque<Replica> replicas_;
  std::unordered_map<std::string, Replica*> by_pod_name_;
  Gate gate_;
  Inquiry inquiry_;
  // Only while the shim or an upload is to be delivered.
  std::optional<Delivery> delivery_;
  std::optional<Warner> warner_;
  Step step_;

  bool must_find_service_;
  std::string service_uid_;
  bool has_gang_secret_ = false;
  // The mark is on the Service: pods may be bound.
  bool committed_ = false;
  bool stopping_;
  std::optional<internal::Withdrawn> withdrawal_;
  bool withdrawal_marked_ = false;
  std::unique_ptr<Removal> removal_;
  Subscription waking_;
  Subscription waiting_;
};

}  // namespace berth::backends::kubernetes
