#pragma once

// What placement needs of Kubernetes' storage objects.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "backends/kubernetes/pod_rule_selectors.h"
#include "berth/internal/pod_rules.pb.h"
#include "kube/json.h"

namespace berth::backends::kubernetes {

inline constexpr std::string_view kSelectedNodeAnnotation = "volume.kubernetes.io/selected-node";

// The nodes that match any of these terms.
using Reach = std::vector<internal::NodeTerm>;

internal::NodeTerm AnyNode();
bool IsAnyNode(const internal::NodeTerm& term);
internal::NodeTerm NodeNamed(const std::string& name);
Reach Intersect(const Reach& first, const Reach& second);
bool Covers(const Reach& reach, const internal::Node& node);

// What a claim asks of a volume, and what a volume offers.
struct VolumeTraits {
  std::string storage_class;
  std::string attributes_class;
  bool is_block = false;
  // Sorted.
  std::vector<std::string> access_modes;
  int64_t bytes = 0;
};

struct VolumeClaim {
  std::string name_space;
  std::string name;
  std::string uid;
  std::string version;
  // The UID of its controller.
  std::string owner;
  VolumeTraits wants;
  LabelSelector selector;
  std::string volume;
  std::string selected_node;
  bool bound = false;
  // Why no pod can use it, as the end of a sentence; empty if one can.
  std::string defect;

  std::string key() const { return name_space + "/" + name; }
};

struct PersistentVolume {
  std::string name;
  std::string version;
  LabelList labels;
  VolumeTraits offers;
  // By its node affinity and its zone labels.
  Reach reach;
  // The CSI driver that attaches it, if any.
  std::string driver;
  // The key and the UID of the claim that it is for. The UID, or both, may be empty.
  std::string claim;
  std::string claim_uid;
  bool available = false;
};

struct StorageClass {
  // Empty if it provisions nothing.
  std::string driver;
  bool waits_for_consumer = false;
  Reach reach;
};

struct StorageCapacity {
  std::string storage_class;
  int64_t largest_volume_bytes = 0;
  Reach reach;
};

// A pod's use of storage.
struct PodVolumes {
  struct Use {
    std::string claim;
    // The claim was made for this pod, which must own it.
    bool ephemeral = false;
  };

  std::string uid;
  std::string name_space;
  std::vector<Use> uses;
  // What the disks that it names directly impose.
  internal::PodRules disks;

  bool needs_catalog() const { return !uses.empty() || !disks.attachments().empty(); }
  std::string KeyOf(const Use& use) const { return name_space + "/" + use.claim; }
};

VolumeClaim ReadClaim(kube::Json object);
PersistentVolume ReadVolume(kube::Json object);
StorageClass ReadStorageClass(kube::Json object);
StorageCapacity ReadCapacity(kube::Json object);
// A CSINode's limits, by AttachmentResource.
std::map<std::string, int64_t> ReadAttachmentLimits(kube::Json object);
PodVolumes ReadPodVolumes(kube::Json pod);

std::string AttachmentResource(std::string_view driver);
void AddAttachment(std::string_view driver, const std::string& volume, internal::PodRules& rules);
void KeepApart(const std::string& mark, internal::Relation::Scope scope, const std::string& source,
               internal::PodRules& rules);

}  // namespace berth::backends::kubernetes
