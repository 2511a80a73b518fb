#include "backends/kubernetes/volume_rules.h"

#include <algorithm>
#include <map>
#include <set>

namespace berth::backends::kubernetes {
namespace {

using internal::NodeRequirement;
using internal::NodeTerm;
using internal::PodRules;

constexpr int kAvoidanceWeight = 100;

std::unexpected<Error> Wait(const std::string& claim, std::string_view why) {
  return Fail(ErrorCode::kRefused, "volume claim {} {}", claim, why);
}

bool IsExclusive(const VolumeClaim& claim) {
  return std::ranges::binary_search(claim.wants.access_modes, "ReadWriteOncePod");
}

std::string MarkOf(const VolumeClaim& claim) { return "claim " + claim.key(); }

// A term for each of a thousand nodes becomes one term with a thousand values.
void Constrain(const Reach& reach, const std::string& source, PodRules& rules) {
  if (std::ranges::any_of(reach, IsAnyNode)) return;
  internal::NodeConstraint& constraint = *rules.add_constraints();
  constraint.set_source(source);
  std::map<std::string, std::set<std::string>> values_by_key;
  std::set<std::string> seen;
  for (const NodeTerm& term : reach) {
    if (term.all_of_size() == 1 && term.all_of(0).operator_() == NodeRequirement::IN) {
      const NodeRequirement& only = term.all_of(0);
      values_by_key[only.key()].insert(only.values().begin(), only.values().end());
    } else if (seen.insert(term.SerializeAsString()).second) {
      *constraint.add_any_of() = term;
    }
  }
  for (const auto& [key, values] : values_by_key) {
    NodeRequirement& merged = *constraint.add_any_of()->add_all_of();
    merged.set_key(key);
    merged.mutable_values()->Assign(values.begin(), values.end());
  }
}

void Avoid(const std::set<std::string>& nodes, PodRules& rules) {
  if (nodes.empty()) return;
  internal::NodePreference& preference = *rules.add_preferences();
  preference.set_weight(kAvoidanceWeight);
  NodeRequirement& elsewhere = *preference.mutable_term()->add_all_of();
  elsewhere.set_operator_(NodeRequirement::NOT_IN);
  elsewhere.mutable_values()->Assign(nodes.begin(), nodes.end());
}

Result<> AddUnboundClaim(const VolumeCatalog& catalog, const VolumeClaim& claim, bool is_shared,
                         PodRules& rules) {
  if (const auto* setbacks = catalog.FindSetbacks(claim)) {
    if (setbacks->overdue) {
      return Wait(claim.name, fmt::format("is still not provisioned for node {}: see its events",
                                          claim.selected_node));
    }
    Avoid(setbacks->failed_nodes, rules);
  }
  const std::string& storage_class = claim.wants.storage_class;
  Reach reach = catalog.Provisionable(claim);
  // Pods that would each take a node's only volume cannot share that node.
  if (reach.empty() && !is_shared && catalog.SetAsideFor(claim) == nullptr &&
      catalog.HasOneVolumePerNode(storage_class)) {
    const std::string mark = "takes a volume of " + storage_class;
    rules.add_marks(mark);
    KeepApart(mark, internal::Relation::NODE, "a free volume for claim " + claim.name, rules);
  }
  for (const PersistentVolume* volume : catalog.Candidates(claim)) {
    reach.insert(reach.end(), volume->reach.begin(), volume->reach.end());
  }
  if (reach.empty()) {
    return Wait(
        claim.name,
        fmt::format("matches no free volume, and storage class {} can provision none for it",
                    storage_class));
  }
  Constrain(reach, "the storage for claim " + claim.name, rules);
  return {};
}

}  // namespace

Result<const VolumeClaim*> FindUsableClaim(const VolumeCatalog& catalog, const PodVolumes& pod,
                                           const PodVolumes::Use& use) {
  const VolumeClaim* claim = catalog.FindClaim(pod.KeyOf(use));
  if (claim == nullptr) return Wait(use.claim, "does not exist");
  if (!claim->defect.empty()) return Wait(use.claim, claim->defect);
  if (use.ephemeral && claim->owner != pod.uid) {
    return Wait(use.claim, "was not made for this pod's ephemeral volume: delete it");
  }
  if (claim->bound) return claim;
  const std::string& class_name = claim->wants.storage_class;
  if (class_name.empty() || !claim->volume.empty()) return Wait(use.claim, "is not bound yet");
  const StorageClass* storage_class = catalog.FindClass(class_name);
  if (storage_class == nullptr) {
    return Wait(use.claim, fmt::format("names storage class {}, which does not exist", class_name));
  }
  if (!storage_class->waits_for_consumer) return Wait(use.claim, "is not bound yet");
  return claim;
}

// A volume is counted under its claim's name, which is the same before and after it is made.
void AddHoldings(const VolumeCatalog& catalog, const PodVolumes& pod, PodRules& rules) {
  for (const PodVolumes::Use& use : pod.uses) {
    const VolumeClaim* claim = catalog.FindClaim(pod.KeyOf(use));
    if (claim == nullptr) continue;
    if (IsExclusive(*claim)) rules.add_marks(MarkOf(*claim));
    std::string_view driver;
    if (const PersistentVolume* volume = catalog.FindVolume(claim->volume)) {
      driver = volume->driver;
    } else if (const StorageClass* storage_class = catalog.FindClass(claim->wants.storage_class)) {
      driver = storage_class->driver;
    }
    if (!driver.empty()) AddAttachment(driver, claim->key(), rules);
  }
}

Result<> AddClaimRules(const VolumeCatalog& catalog, const PodVolumes& pod,
                       const std::function<bool(const std::string& key)>& is_shared,
                       PodRules& rules) {
  for (const PodVolumes::Use& use : pod.uses) {
    BERTH_ASSIGN(const VolumeClaim* claim, FindUsableClaim(catalog, pod, use));
    if (IsExclusive(*claim)) {
      KeepApart(MarkOf(*claim), internal::Relation::CLUSTER,
                "the ReadWriteOncePod claim " + claim->name, rules);
    }
    if (!claim->bound) {
      BERTH_TRY(AddUnboundClaim(catalog, *claim, is_shared(claim->key()), rules));
    } else if (const PersistentVolume* volume = catalog.FindVolume(claim->volume)) {
      Constrain(volume->reach, "the volume of claim " + claim->name, rules);
    } else {
      return Wait(claim->name, fmt::format("is bound to {}, which does not exist", claim->volume));
    }
  }
  return {};
}

}  // namespace berth::backends::kubernetes
