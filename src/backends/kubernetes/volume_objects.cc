#include "backends/kubernetes/volume_objects.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kube/quantity.h"

namespace berth::backends::kubernetes {
namespace {

using internal::NodeRequirement;
using internal::NodeTerm;
using kube::Json;

// A kind of disk that Kubernetes once attached itself, and the CSI driver that does so now.
struct MigratedDisk {
  std::string_view field;
  std::string_view id_field;
  std::string_view provisioner;
  std::string_view driver;
};

constexpr std::array<MigratedDisk, 6> kMigratedDisks = {{
    {"awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"},
    {"azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"},
    {"cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"},
    {"gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"},
    {"portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"},
    {"vsphereVolume", "volumePath", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"},
}};

constexpr std::string_view kZonePrefix = "topology.kubernetes.io/";
constexpr std::string_view kLegacyZonePrefix = "failure-domain.beta.kubernetes.io/";
constexpr std::array<std::string_view, 2> kZoneLevels = {"zone", "region"};

NodeTerm With(NodeTerm term, const std::string& key, NodeRequirement::Operator test,
              const std::vector<std::string>& values = {}) {
  NodeRequirement& requirement = *term.add_all_of();
  requirement.set_key(key);
  requirement.set_operator_(test);
  requirement.mutable_values()->Assign(values.begin(), values.end());
  return term;
}

std::vector<std::string> SortedTexts(Json list) {
  std::vector<std::string> texts;
  for (const Json item : list.items()) texts.push_back(item.string());
  std::ranges::sort(texts);
  return texts;
}

int64_t Bytes(Json amount) {
  return kube::Quantity::Parse(amount.literal()).value_or(kube::Quantity()).InUnitsOf("storage");
}

VolumeTraits ReadTraits(Json object, Json size) {
  const Json spec = object["spec"];
  const Json legacy = object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
  return {.storage_class = (legacy ? legacy : spec["storageClassName"]).string(),
          .attributes_class = spec["volumeAttributesClassName"].string(),
          .is_block = spec["volumeMode"].text() == "Block",
          .access_modes = SortedTexts(spec["accessModes"]),
          .bytes = Bytes(size)};
}

Reach ReadAffinity(Json selector) {
  if (!selector) return {AnyNode()};
  const Result<internal::NodeConstraint> read = ReadNodeSelector(selector, "");
  Reach reach;
  if (read) reach.assign(read->any_of().begin(), read->any_of().end());
  std::erase_if(reach, [](const NodeTerm& term) { return term.all_of().empty(); });
  return reach;
}

// A label lists its zones with "__" between them.
std::vector<std::string> SplitZones(std::string_view text) {
  std::vector<std::string> zones;
  for (size_t end = 0; (end = text.find("__")) != std::string_view::npos;) {
    zones.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 2);
  }
  zones.emplace_back(text);
  return zones;
}

// A node with no zone label at all is in every zone.
Reach ReadZones(Json labels) {
  Reach reach = {AnyNode()};
  NodeTerm unzoned;
  bool zoned = false;
  for (const std::string_view level : kZoneLevels) {
    const std::string current = fmt::format("{}{}", kZonePrefix, level);
    for (const std::string& key : {current, fmt::format("{}{}", kLegacyZonePrefix, level)}) {
      unzoned = With(std::move(unzoned), key, NodeRequirement::DOES_NOT_EXIST);
      if (labels[key].text().empty()) continue;
      zoned = true;
      const std::vector<std::string> zones = SplitZones(labels[key].text());
      Reach allowed = {With({}, key, NodeRequirement::IN, zones)};
      if (key != current) {
        allowed.push_back(With(With({}, key, NodeRequirement::DOES_NOT_EXIST), current,
                               NodeRequirement::IN, zones));
      }
      reach = Intersect(reach, allowed);
    }
  }
  if (zoned) reach.push_back(unzoned);
  return reach;
}

// Any number of readers, or one writer, may have it on a node.
void AddDisk(const std::string& name, bool read_only, internal::PodRules& rules) {
  const std::string used = "disk " + name;
  const std::string written = "written disk " + name;
  rules.add_marks(used);
  if (!read_only) rules.add_marks(written);
  KeepApart(read_only ? written : used, internal::Relation::NODE, used, rules);
}

void AddDisks(Json volume, internal::PodRules& rules) {
  if (const Json disk = volume["awsElasticBlockStore"]) {
    AddDisk("ebs:" + disk["volumeID"].string(), false, rules);
  }
  if (const Json disk = volume["gcePersistentDisk"]) {
    AddDisk("gce:" + disk["pdName"].string(), disk["readOnly"].is_true(), rules);
  }
  if (const Json disk = volume["iscsi"]) {
    AddDisk("iscsi:" + disk["iqn"].string(), disk["readOnly"].is_true(), rules);
  }
  const Json rbd = volume["rbd"];
  for (const Json monitor : rbd["monitors"].items()) {
    AddDisk(fmt::format("rbd:{}/{}/{}", monitor.text(), rbd["pool"].text(), rbd["image"].text()),
            rbd["readOnly"].is_true(), rules);
  }
  for (const MigratedDisk& kind : kMigratedDisks) {
    if (const Json disk = volume[kind.field]) {
      AddAttachment(kind.driver, disk[kind.id_field].string(), rules);
    }
  }
}

}  // namespace

NodeTerm AnyNode() { return With({}, "", NodeRequirement::EXISTS); }

bool IsAnyNode(const NodeTerm& term) {
  return term.all_of_size() == 1 && term.all_of(0).key().empty() &&
         term.all_of(0).operator_() == NodeRequirement::EXISTS;
}

NodeTerm NodeNamed(const std::string& name) { return With({}, "", NodeRequirement::IN, {name}); }

Reach Intersect(const Reach& first, const Reach& second) {
  Reach both;
  for (const NodeTerm& left : first) {
    for (const NodeTerm& right : second) {
      both.push_back(IsAnyNode(left) ? right : left);
      if (!IsAnyNode(left) && !IsAnyNode(right)) both.back().MergeFrom(right);
    }
  }
  return both;
}

bool Covers(const Reach& reach, const internal::Node& node) {
  return std::ranges::any_of(reach, [&node](const NodeTerm& term) { return Matches(term, node); });
}

VolumeClaim ReadClaim(Json object) {
  const Json metadata = object["metadata"];
  const Json spec = object["spec"];
  VolumeClaim claim{.name_space = metadata["namespace"].string(),
                    .name = metadata["name"].string(),
                    .uid = metadata["uid"].string(),
                    .version = metadata["resourceVersion"].string(),
                    .wants = ReadTraits(object, spec["resources"]["requests"]["storage"]),
                    .volume = spec["volumeName"].string(),
                    .selected_node = metadata["annotations"][kSelectedNodeAnnotation].string()};
  claim.bound = !claim.volume.empty() && metadata["annotations"]["pv.kubernetes.io/bind-completed"];
  for (const Json owner : metadata["ownerReferences"].items()) {
    if (owner["controller"].is_true()) claim.owner = owner["uid"].text();
  }
  if (Result<LabelSelector> selector = LabelSelector::Read(spec["selector"])) {
    claim.selector = *std::move(selector);
  } else {
    claim.defect = "has a bad selector: " + selector.error().message;
  }
  if (object["status"]["phase"].text() == "Lost") claim.defect = "has lost its volume";
  if (metadata["deletionTimestamp"]) claim.defect = "is being deleted";
  return claim;
}

PersistentVolume ReadVolume(Json object) {
  const Json metadata = object["metadata"];
  const Json spec = object["spec"];
  PersistentVolume volume{.name = metadata["name"].string(),
                          .version = metadata["resourceVersion"].string(),
                          .labels = ReadLabels(metadata["labels"]),
                          .offers = ReadTraits(object, spec["capacity"]["storage"]),
                          .reach = Intersect(ReadAffinity(spec["nodeAffinity"]["required"]),
                                             ReadZones(metadata["labels"])),
                          .driver = spec["csi"]["driver"].string(),
                          .available = object["status"]["phase"].text() == "Available" &&
                                       !metadata["deletionTimestamp"]};
  for (const MigratedDisk& kind : kMigratedDisks) {
    if (spec[kind.field]) volume.driver = kind.driver;
  }
  if (const Json claim = spec["claimRef"]) {
    volume.claim = claim["namespace"].string() + "/" + claim["name"].string();
    volume.claim_uid = claim["uid"].text();
  }
  return volume;
}

StorageClass ReadStorageClass(Json object) {
  StorageClass read{
      .driver = object["provisioner"].string(),
      .waits_for_consumer = object["volumeBindingMode"].text() == "WaitForFirstConsumer"};
  if (read.driver == "kubernetes.io/no-provisioner") read.driver.clear();
  for (const MigratedDisk& kind : kMigratedDisks) {
    if (read.driver == kind.provisioner) read.driver = kind.driver;
  }
  const std::vector<Json> topologies = object["allowedTopologies"].items();
  if (topologies.empty()) read.reach = {AnyNode()};
  for (const Json topology : topologies) {
    NodeTerm term;
    for (const Json label : topology["matchLabelExpressions"].items()) {
      term = With(std::move(term), label["key"].string(), NodeRequirement::IN,
                  SortedTexts(label["values"]));
    }
    if (!term.all_of().empty()) read.reach.push_back(std::move(term));
  }
  return read;
}

StorageCapacity ReadCapacity(Json object) {
  const Json largest = object["maximumVolumeSize"];
  StorageCapacity capacity{.storage_class = object["storageClassName"].string(),
                           .largest_volume_bytes = Bytes(largest ? largest : object["capacity"])};
  const Json topology = object["nodeTopology"];
  Result<NodeTerm> term = ReadNodeTerm(topology);
  if (!topology || !term) return capacity;
  for (const auto& [key, value] : ReadLabels(topology["matchLabels"])) {
    term = With(*std::move(term), key, NodeRequirement::IN, {value});
  }
  capacity.reach = {term->all_of().empty() ? AnyNode() : *term};
  return capacity;
}

std::map<std::string, int64_t> ReadAttachmentLimits(Json object) {
  std::map<std::string, int64_t> limits;
  for (const Json driver : object["spec"]["drivers"].items()) {
    if (const Json count = driver["allocatable"]["count"]) {
      limits[AttachmentResource(driver["name"].text())] = count.integer();
    }
  }
  return limits;
}

PodVolumes ReadPodVolumes(Json pod) {
  const Json metadata = pod["metadata"];
  PodVolumes read{.uid = metadata["uid"].string(), .name_space = metadata["namespace"].string()};
  for (const Json volume : pod["spec"]["volumes"].items()) {
    if (volume["ephemeral"]) {
      read.uses.push_back({metadata["name"].string() + "-" + volume["name"].string(), true});
    } else if (const Json claim = volume["persistentVolumeClaim"]["claimName"]) {
      const auto same = [claim](const PodVolumes::Use& use) { return use.claim == claim.text(); };
      if (std::ranges::none_of(read.uses, same)) read.uses.push_back({claim.string()});
    } else {
      AddDisks(volume, read.disks);
    }
  }
  return read;
}

std::string AttachmentResource(std::string_view driver) {
  return fmt::format("attachable-volumes-csi-{}", driver);
}

void AddAttachment(std::string_view driver, const std::string& volume, internal::PodRules& rules) {
  internal::Attachment& attachment = *rules.add_attachments();
  attachment.set_resource(AttachmentResource(driver));
  attachment.set_volume(volume);
}

void KeepApart(const std::string& mark, internal::Relation::Scope scope, const std::string& source,
               internal::PodRules& rules) {
  internal::Relation& relation = *rules.add_relations();
  relation.set_kind(internal::Relation::APART);
  relation.set_mark(mark);
  relation.set_scope(scope);
  relation.set_source(source);
}

}  // namespace berth::backends::kubernetes
