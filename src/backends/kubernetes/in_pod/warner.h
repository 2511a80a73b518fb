#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "backends/kubernetes/in_pod/errand.h"
#include "backends/kubernetes/replica.h"
#include "kube/backoff.h"

namespace berth::backends::kubernetes {

// Sends one warning signal to the replicas of an attempt that run, through the shim. If their pods
// do not have that yet, it is first given to them.
class Warner {
 public:
  // The first two must outlive this.
  Warner(Context& context, const std::deque<Replica>& replicas, int signal);

  // Takes the next step. `owner` is the UID of the attempt's Service.
  void Advance(const std::string& owner);

 private:
  struct Messenger {
    kube::Call nudge;
    std::unique_ptr<Errand> errand;
    kube::Backoff backoff;
    int tries = 0;
  };

  void SupplyShim(const std::string& owner);
  void Signal(int index);
  void Complain(const std::string& cause) const;

  Context& context_;
  const std::deque<Replica>& replicas_;
  const int signal_;
  bool has_shim_;
  bool finished_ = false;
  Step step_;
  // By replica.
  std::map<int, Messenger> messengers_;
};

}  // namespace berth::backends::kubernetes
