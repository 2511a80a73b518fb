#include "backends/kubernetes/cluster_view.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <utility>

#include "backends/kubernetes/inventory.h"

namespace berth::backends::kubernetes {
namespace {

// Records `event` as the latest for `key`. False if it says what the one before did.
bool IsNews(std::unordered_map<std::string, size_t>& latest, const std::string& key,
            const internal::Event& event) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    event.SerializeToCodedStream(&stream);
  }
  const size_t fingerprint = std::hash<std::string>()(bytes);
  return std::exchange(latest[key], fingerprint) != fingerprint;
}

}  // namespace

OwnPod ReadOwnPod(kube::Json pod) {
  return {kube::ReadPod(pod), kube::ReadPodStatus(pod, kContainerName)};
}

ClusterView::ClusterView(kube::Client& client, std::string install_id, Listener listener)
    : install_id_(std::move(install_id)),
      listener_(std::move(listener)),
      node_informer_(client, {.path = "/api/v1/nodes",
                              .key_field = "name",
                              .on_object = [this](kube::Json object) { OnNode(object); },
                              .on_gone = [this](const std::string& name) { OnNodeGone(name); },
                              .on_listed = [] {},
                              .on_problem_changed = [this] { listener_.on_change(false); }}),
      pod_informer_(client, {.path = "/api/v1/pods",
                             .key_field = "uid",
                             .on_object = [this](kube::Json object) { OnPod(object); },
                             .on_gone = [this](const std::string& uid) { OnPodGone(uid); },
                             .on_listed = [this] { listener_.on_change(true); },
                             .on_problem_changed = [this] { listener_.on_change(false); }}) {}

const std::string& ClusterView::problem() const {
  return node_informer_.problem().empty() ? pod_informer_.problem() : node_informer_.problem();
}

const OwnPod* ClusterView::FindPod(AttemptId id, const std::string& uid) const {
  const auto pods = own_pods_.find(id);
  if (pods == own_pods_.end()) return nullptr;
  const auto pod = pods->second.find(uid);
  return pod == pods->second.end() ? nullptr : &pod->second;
}

void ClusterView::Claim(const std::string& uid) {
  claimed_.insert(uid);
  Discount(uid);
}

void ClusterView::Release(AttemptId id, const std::string& uid) {
  claimed_.erase(uid);
  if (const OwnPod* pod = FindPod(id, uid)) Count(*pod);
}

void ClusterView::OnNode(kube::Json object) {
  internal::Event event;
  *event.mutable_node() = ToNode(object);
  if (IsNews(nodes_, event.node().name(), event)) listener_.emit(event);
}

void ClusterView::OnNodeGone(const std::string& name) {
  nodes_.erase(name);
  internal::Event event;
  event.set_node_gone(name);
  listener_.emit(event);
  listener_.on_change(false);
}

void ClusterView::OnPod(kube::Json object) {
  const std::string uid = object["metadata"]["uid"].string();
  // A pod stays with its attempt whatever becomes of its labels.
  const auto known = owners_.find(uid);
  const auto id = known == owners_.end() ? OwningAttempt(object, install_id_) : known->second;
  if (id) {
    owners_.emplace(uid, *id);
    const OwnPod& pod = own_pods_[*id][uid] = ReadOwnPod(object);
    Count(pod);
    listener_.on_own_pod(*id, pod, false);
  } else if (object["spec"]["nodeName"]) {
    Count(kube::ReadPod(object));
  }
}

void ClusterView::OnPodGone(const std::string& uid) {
  Discount(uid);
  const auto owner = owners_.extract(uid);
  if (!owner) return;
  Pods& pods = own_pods_[owner.mapped()];
  const auto last = pods.extract(uid);
  if (pods.empty()) own_pods_.erase(owner.mapped());
  listener_.on_own_pod(owner.mapped(), last.mapped(), true);
}

void ClusterView::Count(const kube::Pod& pod) {
  if (!pod.holds_room() || claimed_.contains(pod.uid)) return Discount(pod.uid);
  internal::Event event;
  internal::Occupant& occupant = *event.mutable_occupant();
  occupant.set_key(pod.uid);
  occupant.set_node(pod.node);
  *occupant.mutable_demand() = ToDemand(pod.requests);
  occupant.set_endless(pod.endless);
  if (IsNews(occupants_, pod.uid, event)) listener_.emit(event);
}

void ClusterView::Discount(const std::string& uid) {
  if (occupants_.erase(uid) == 0) return;
  internal::Event event;
  event.set_occupant_gone(uid);
  listener_.emit(event);
}

}  // namespace berth::backends::kubernetes
