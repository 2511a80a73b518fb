#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "backends/kubernetes/volume_catalog.h"
#include "kube/backoff.h"

namespace berth::backends::kubernetes {

// Gets one gang's claims their volumes. Nothing is written unless every claim can have one.
class VolumeBinding {
 public:
  struct Seat {
    PodVolumes pod;
    internal::Node node;
  };

  // The callbacks are as for Volumes::Bind, and may destroy this. With an error in place of seats,
  // it only fails with that.
  VolumeBinding(kube::Client& client, VolumeCatalog& catalog, Result<std::vector<Seat>> seats,
                std::function<void(const std::string& message)> on_wait, Callback<> done);

  // The catalog has changed.
  void LookSoon();

 private:
  // One claim, and the nodes of the pods that use it.
  struct Need {
    std::string key;
    std::string name;
    std::string uid;
    int64_t bytes = 0;
    std::vector<const internal::Node*> nodes;
    // The existing volume chosen for it. Empty: one is provisioned for the first node.
    std::string volume;
    // The version of the claim that was, or already had been, annotated with its node.
    std::string annotated_version;
    // The version of the claim or volume that the latest write was meant for.
    std::string written_version;
    kube::Call write;
    kube::Backoff backoff;
    Subscription pause;
  };

  Result<> Gather();
  Result<> ChooseAll();
  Result<> Choose(Need& need);
  void Look();
  // Whether it is bound.
  Result<bool> Advance(Need& need);
  Result<> TakeVolume(Need& need, const VolumeClaim& claim);
  Result<> Provision(Need& need, const VolumeClaim& claim);
  void Patch(Need& need, std::string path, const std::string& version, std::string body);
  void OnPatched(Need& need, const Result<kube::Response>& response);
  void GiveUp();
  void Finish(Result<> outcome);

  kube::Client& client_;
  VolumeCatalog& catalog_;
  std::vector<Seat> seats_;
  std::function<void(const std::string& message)> on_wait_;
  Callback<> done_;
  std::list<Need> needs_;
  // A failure that is yet to be reported.
  Result<> outcome_;
  std::string awaited_;
  Subscription look_;
  Subscription deadline_;
};

}  // namespace berth::backends::kubernetes
