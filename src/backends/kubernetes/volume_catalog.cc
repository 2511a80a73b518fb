#include "backends/kubernetes/volume_catalog.h"

#include <algorithm>
#include <tuple>

namespace berth::backends::kubernetes {
namespace {

using kube::Json;

constexpr Duration kEarmarkTime = std::chrono::minutes(1);

template <typename Map>
const Map::mapped_type* Find(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

std::vector<std::string> PairedWith(const std::set<std::pair<std::string, std::string>>& pairs,
                                    const std::string& first) {
  std::vector<std::string> seconds;
  for (auto at = pairs.lower_bound({first, ""}); at != pairs.end() && at->first == first; ++at) {
    seconds.push_back(at->second);
  }
  return seconds;
}

std::string NameOf(Json object) { return object["metadata"]["name"].string(); }

bool CanHold(const VolumeTraits& offered, const VolumeTraits& wanted) {
  return offered.bytes >= wanted.bytes && offered.is_block == wanted.is_block &&
         offered.attributes_class == wanted.attributes_class;
}

bool Suits(const PersistentVolume& volume, const VolumeClaim& claim) {
  return volume.available && volume.offers.storage_class == claim.wants.storage_class &&
         CanHold(volume.offers, claim.wants) &&
         std::ranges::includes(volume.offers.access_modes, claim.wants.access_modes) &&
         (claim.selector.missing() || claim.selector.Matches(volume.labels));
}

// Null unless it is on just one.
const std::string* HostOf(const PersistentVolume& volume) {
  if (volume.reach.size() != 1) return nullptr;
  for (const internal::NodeRequirement& each : volume.reach[0].all_of()) {
    if (each.key() == "kubernetes.io/hostname" && each.values_size() == 1 &&
        each.operator_() == internal::NodeRequirement::IN) {
      return &each.values(0);
    }
  }
  return nullptr;
}

}  // namespace

VolumeCatalog::VolumeCatalog(kube::Client& client, Listener listener)
    : client_(client), listener_(std::move(listener)) {
  const std::string storage = "/apis/storage.k8s.io/v1/";
  const auto erase_supply = [this](auto& collection) {
    return [this, &collection](const std::string& key) {
      collection.erase(key);
      listener_.on_supply();
    };
  };
  Follow(
      "/api/v1/persistentvolumeclaims", "uid", [this](Json object) { OnClaim(object); },
      [this](const std::string& uid) { OnClaimGone(uid); });
  Follow(
      "/api/v1/persistentvolumes", "name", [this](Json object) { OnVolume(object); },
      [this](const std::string& name) { OnVolumeGone(name); });
  Follow(
      storage + "csinodes", "name",
      [this](Json object) { OnLimits(NameOf(object), ReadAttachmentLimits(object)); },
      [this](const std::string& name) { OnLimits(name, {}); });
  Follow(
      storage + "storageclasses", "name",
      [this](Json object) {
        classes_[NameOf(object)] = ReadStorageClass(object);
        listener_.on_supply();
      },
      erase_supply(classes_));
  Follow(
      storage + "csistoragecapacities", "uid",
      [this](Json object) {
        capacities_by_uid_[object["metadata"]["uid"].string()] = ReadCapacity(object);
        listener_.on_supply();
      },
      erase_supply(capacities_by_uid_));
  Follow(
      storage + "csidrivers", "name",
      [this](Json object) {
        drivers_with_capacities_.erase(NameOf(object));
        if (object["spec"]["storageCapacity"].is_true()) {
          drivers_with_capacities_.insert(NameOf(object));
        }
        listener_.on_supply();
      },
      erase_supply(drivers_with_capacities_));
}

void VolumeCatalog::Follow(std::string path, std::string key_field,
                           std::function<void(Json)> on_object,
                           std::function<void(const std::string&)> on_gone) {
  informers_.emplace_back(
      client_, kube::Informer::Options{.path = std::move(path),
                                       .key_field = std::move(key_field),
                                       .on_object = std::move(on_object),
                                       .on_gone = std::move(on_gone),
                                       .on_listed = [] {},
                                       .on_problem_changed = listener_.on_problem_changed});
}

const std::string& VolumeCatalog::problem() const {
  for (const kube::Informer& informer : informers_) {
    if (!informer.problem().empty()) return informer.problem();
  }
  return informers_.front().problem();
}

void VolumeCatalog::OnClaim(Json object) {
  VolumeClaim claim = ReadClaim(object);
  const std::string key = claim.key();
  if (const VolumeClaim* old = FindClaim(key); old != nullptr && old->uid != claim.uid) {
    OnClaimGone(std::string(old->uid));
  }
  if (const auto setbacks = setbacks_by_uid_.find(claim.uid); setbacks != setbacks_by_uid_.end()) {
    setbacks->second.overdue &= !claim.selected_node.empty();
    if (claim.bound) setbacks_by_uid_.erase(setbacks);
  }
  claim_keys_by_uid_[claim.uid] = key;
  if (!claim.volume.empty()) claims_by_volume_.emplace(claim.volume, key);
  claims_[key] = std::move(claim);
  listener_.on_claim(key);
}

void VolumeCatalog::OnClaimGone(const std::string& uid) {
  const auto key = claim_keys_by_uid_.extract(uid);
  if (!key) return;
  claims_by_volume_.erase({claims_.at(key.mapped()).volume, key.mapped()});
  claims_.erase(key.mapped());
  setbacks_by_uid_.erase(uid);
  const auto is_its = [&uid](const auto& earmark) { return earmark.second.claim_uid == uid; };
  if (std::erase_if(earmarks_by_volume_, is_its) > 0) listener_.on_supply();
  listener_.on_claim(key.mapped());
}

void VolumeCatalog::OnVolume(Json object) {
  PersistentVolume volume = ReadVolume(object);
  const std::string name = volume.name;
  OnVolumeGone(name);
  if (!volume.claim.empty()) earmarks_by_volume_.erase(name);
  volumes_by_claim_.emplace(volume.claim, name);
  volumes_[name] = std::move(volume);
}

void VolumeCatalog::OnVolumeGone(const std::string& name) {
  if (const auto old = volumes_.extract(name)) volumes_by_claim_.erase({old.mapped().claim, name});
  for (const std::string& key : PairedWith(claims_by_volume_, name)) listener_.on_claim(key);
  listener_.on_supply();
}

void VolumeCatalog::OnLimits(const std::string& node, std::map<std::string, int64_t> limits) {
  const auto* old = FindLimits(node);
  if (old == nullptr ? limits.empty() : *old == limits) return;
  limits_.erase(node);
  if (!limits.empty()) limits_[node] = std::move(limits);
  listener_.on_limits(node);
}

const VolumeClaim* VolumeCatalog::FindClaim(const std::string& key) const {
  return Find(claims_, key);
}

const PersistentVolume* VolumeCatalog::FindVolume(const std::string& name) const {
  return Find(volumes_, name);
}

const StorageClass* VolumeCatalog::FindClass(const std::string& name) const {
  return Find(classes_, name);
}

const std::map<std::string, int64_t>* VolumeCatalog::FindLimits(const std::string& node) const {
  return Find(limits_, node);
}

std::vector<const PersistentVolume*> VolumeCatalog::VolumesFor(const std::string& key) const {
  std::vector<const PersistentVolume*> volumes;
  for (const std::string& name : PairedWith(volumes_by_claim_, key)) {
    volumes.push_back(&volumes_.at(name));
  }
  return volumes;
}

const PersistentVolume* VolumeCatalog::SetAsideFor(const VolumeClaim& claim) const {
  for (const PersistentVolume* volume : VolumesFor(claim.key())) {
    const bool is_for_it = volume->claim_uid.empty() || volume->claim_uid == claim.uid;
    if (is_for_it && CanHold(volume->offers, claim.wants)) return volume;
  }
  for (const auto& [name, earmark] : earmarks_by_volume_) {
    if (earmark.claim_uid != claim.uid) continue;
    const PersistentVolume* volume = FindVolume(name);
    if (volume != nullptr && Suits(*volume, claim)) return volume;
  }
  return nullptr;
}

std::vector<const PersistentVolume*> VolumeCatalog::Candidates(const VolumeClaim& claim) const {
  if (!claim.selected_node.empty()) return {};
  if (const PersistentVolume* volume = SetAsideFor(claim)) return {volume};
  std::vector<const PersistentVolume*> volumes = VolumesFor("");
  std::erase_if(volumes, [&](const PersistentVolume* volume) {
    return !Suits(*volume, claim) || earmarks_by_volume_.contains(volume->name);
  });
  std::ranges::sort(volumes, {}, [](const PersistentVolume* volume) {
    return std::tie(volume->offers.bytes, volume->name);
  });
  return volumes;
}

Reach VolumeCatalog::Provisionable(const VolumeClaim& claim) const {
  const StorageClass* storage_class = FindClass(claim.wants.storage_class);
  if (storage_class == nullptr || storage_class->driver.empty()) return {};
  // The provisioner is at work already, and may have counted this volume against its capacity.
  if (!claim.selected_node.empty()) return {NodeNamed(claim.selected_node)};
  if (SetAsideFor(claim) != nullptr) return {};
  if (!drivers_with_capacities_.contains(storage_class->driver)) return storage_class->reach;
  Reach roomy;
  for (const auto& [uid, capacity] : capacities_by_uid_) {
    if (capacity.storage_class == claim.wants.storage_class &&
        capacity.largest_volume_bytes >= claim.wants.bytes) {
      roomy.insert(roomy.end(), capacity.reach.begin(), capacity.reach.end());
    }
  }
  return Intersect(storage_class->reach, roomy);
}

bool VolumeCatalog::HasOneVolumePerNode(const std::string& storage_class) const {
  std::set<std::string_view> hosts;
  return std::ranges::all_of(VolumesFor(""), [&](const PersistentVolume* volume) {
    if (volume->offers.storage_class != storage_class) return true;
    const std::string* host = HostOf(*volume);
    return host != nullptr && hosts.insert(*host).second;
  });
}

// An earmark is never prolonged, so that a choice that leads nowhere is made afresh.
void VolumeCatalog::Earmark(const PersistentVolume& volume, const VolumeClaim& claim) {
  if (!volume.claim.empty() || earmarks_by_volume_.contains(volume.name)) return;
  earmarks_by_volume_[volume.name] = {
      claim.uid, client_.loop().After(kEarmarkTime, [this, name = volume.name] {
        listener_.on_supply();
        earmarks_by_volume_.erase(name);
      })};
  listener_.on_supply();
}

const VolumeCatalog::Setbacks* VolumeCatalog::FindSetbacks(const VolumeClaim& claim) const {
  return Find(setbacks_by_uid_, claim.uid);
}

void VolumeCatalog::NoteOverdue(const VolumeClaim& claim) {
  setbacks_by_uid_[claim.uid].overdue = true;
  listener_.on_claim(claim.key());
}

void VolumeCatalog::NoteFailure(const VolumeClaim& claim, const std::string& node) {
  setbacks_by_uid_[claim.uid].failed_nodes.insert(node);
  listener_.on_claim(claim.key());
}

}  // namespace berth::backends::kubernetes
