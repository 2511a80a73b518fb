#pragma once

#include <deque>
#include <map>
#include <memory>

#include "backends/kubernetes/in_pod/errand.h"
#include "backends/kubernetes/replica.h"
#include "kube/backoff.h"

namespace berth::backends::kubernetes {

// Gets the shim, and any upload, into an attempt's pods. In each, an init container waits while the
// archive is fed to a second process beside it. The pods' status shows who still waits, so nothing
// is remembered across a restart. The gate comes after init containers, so a gang starts only when
// all have it.
class Delivery {
 public:
  // Both must outlive this.
  Delivery(Context& context, std::deque<Replica>& replicas);

  // Takes the next step towards the shim's ConfigMap. True once pods can be made.
  bool Prepare();
  // Takes the next step for each pod that waits.
  void Advance();

 private:
  struct Transfer {
    std::unique_ptr<Errand> errand;
    kube::Backoff backoff;
    int failures = 0;
    int complaints = 0;
  };

  bool SupplyShim();
  void RequestShim();
  void Fetch();
  void Unpack(int index, Duration delay);
  void OnFailure(int index, const Error& error);
  void Refuse(int index, const std::string& cause);

  Context& context_;
  std::deque<Replica>& replicas_;
  Subscription shim_turn_;
  bool has_shim_turn_ = false;
  bool shim_missing_ = false;
  Step step_;
  Subscription fetching_;
  UploadCache::Archive archive_;
  // By replica.
  std::map<int, Transfer> transfers_;
};

}  // namespace berth::backends::kubernetes
