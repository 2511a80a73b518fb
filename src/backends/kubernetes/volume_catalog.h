#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backends/kubernetes/volume_objects.h"
#include "kube/informer.h"

namespace berth::backends::kubernetes {

// The cluster's claims, volumes, storage classes and CSI objects, kept current. Pointers that it
// gives are good until the loop's next turn.
class VolumeCatalog {
 public:
  // Its tasks may be called in the middle of a change, so they must look later.
  struct Listener {
    // The claim with this key has changed, or its volume has.
    std::function<void(const std::string& key)> on_claim;
    // So has what unbound claims can get.
    Task on_supply;
    std::function<void(const std::string& node)> on_limits;
    Task on_problem_changed;
  };

  VolumeCatalog(kube::Client& client, Listener listener);

  // Why it may be incomplete or out of date. Empty if it is current.
  const std::string& problem() const;

  // Null if there is none.
  const VolumeClaim* FindClaim(const std::string& key) const;
  const PersistentVolume* FindVolume(const std::string& name) const;
  const StorageClass* FindClass(const std::string& name) const;
  const std::map<std::string, int64_t>* FindLimits(const std::string& node) const;

  // The volume that is promised or earmarked for an unbound claim, or null.
  const PersistentVolume* SetAsideFor(const VolumeClaim& claim) const;
  // The existing volumes that an unbound claim may take, smallest first.
  std::vector<const PersistentVolume*> Candidates(const VolumeClaim& claim) const;
  // The nodes for which a volume could be made for it.
  Reach Provisionable(const VolumeClaim& claim) const;
  // Whether each unclaimed volume of the class is on one node, and has that node to itself.
  bool HasOneVolumePerNode(const std::string& storage_class) const;

  // For a minute, the volume is the only candidate of this claim, and none of any other.
  void Earmark(const PersistentVolume& volume, const VolumeClaim& claim);

  // How provisioning last went for a claim.
  struct Setbacks {
    // It has taken too long on the selected node.
    bool overdue = false;
    std::set<std::string> failed_nodes;
  };
  const Setbacks* FindSetbacks(const VolumeClaim& claim) const;
  void NoteOverdue(const VolumeClaim& claim);
  void NoteFailure(const VolumeClaim& claim, const std::string& node);

 private:
  struct Earmarking {
    std::string claim_uid;
    Subscription expiry;
  };

  void Follow(std::string path, std::string key_field, std::function<void(kube::Json)> on_object,
              std::function<void(const std::string&)> on_gone);
  void OnClaim(kube::Json object);
  void OnClaimGone(const std::string& uid);
  void OnVolume(kube::Json object);
  void OnVolumeGone(const std::string& name);
  void OnLimits(const std::string& node, std::map<std::string, int64_t> limits);
  // Those whose `claim` is `key`.
  std::vector<const PersistentVolume*> VolumesFor(const std::string& key) const;

  kube::Client& client_;
  Listener listener_;
  std::unordered_map<std::string, VolumeClaim> claims_;
  std::unordered_map<std::string, std::string> claim_keys_by_uid_;
  // Each is a volume's name, and the key of a claim that names it.
  std::set<std::pair<std::string, std::string>> claims_by_volume_;
  std::unordered_map<std::string, PersistentVolume> volumes_;
  // Each is a volume's `claim`, and its name.
  std::set<std::pair<std::string, std::string>> volumes_by_claim_;
  std::unordered_map<std::string, StorageClass> classes_;
  std::map<std::string, StorageCapacity> capacities_by_uid_;
  std::set<std::string> drivers_with_capacities_;
  std::unordered_map<std::string, std::map<std::string, int64_t>> limits_;
  std::map<std::string, Earmarking> earmarks_by_volume_;
  std::unordered_map<std::string, Setbacks> setbacks_by_uid_;
  std::list<kube::Informer> informers_;
};

}  // namespace berth::backends::kubernetes
