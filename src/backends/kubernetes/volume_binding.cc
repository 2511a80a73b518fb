#include "backends/kubernetes/volume_binding.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backends/kubernetes/volume_rules.h"

namespace berth::backends::kubernetes {
namespace {

// Giving up loses nothing but the gang's turn: provisioning goes on, while its nodes are free.
constexpr Duration kPatience = std::chrono::minutes(1);

// The first of `nodes` that is out of reach, or null.
const internal::Node* Uncovered(const Reach& reach,
                                const std::vector<const internal::Node*>& nodes) {
  const auto found = std::ranges::find_if_not(
      nodes, [&reach](const internal::Node* node) { return Covers(reach, *node); });
  return found == nodes.end() ? nullptr : *found;
}

}  // namespace

VolumeBinding::VolumeBinding(kube::Client& client, VolumeCatalog& catalog,
                             Result<std::vector<Seat>> seats,
                             std::function<void(const std::string& message)> on_wait,
                             Callback<> done)
    : client_(client),
      catalog_(catalog),
      on_wait_(std::move(on_wait)),
      done_(std::move(done)),
      deadline_(client.loop().After(kPatience, [this] { GiveUp(); })) {
  if (seats) {
    seats_ = *std::move(seats);
    outcome_ = ChooseAll();
  } else {
    outcome_ = std::unexpected(seats.error());
  }
  LookSoon();
}

Result<> VolumeBinding::Gather() {
  std::map<std::string, Need*> by_key;
  for (const Seat& seat : seats_) {
    for (const PodVolumes::Use& use : seat.pod.uses) {
      BERTH_ASSIGN(const VolumeClaim* claim, FindUsableClaim(catalog_, seat.pod, use));
      Need*& need = by_key[claim->key()];
      if (need == nullptr) {
        need =
            &needs_.emplace_back(Need{claim->key(), claim->name, claim->uid, claim->wants.bytes});
      }
      need->nodes.push_back(&seat.node);
    }
  }
  return {};
}

// Choices stay earmarked when another fails, so that the next plan sees what is really left.
Result<> VolumeBinding::ChooseAll() {
  BERTH_TRY(Gather());
  needs_.sort([](const Need& first, const Need& second) { return first.bytes > second.bytes; });
  Result<> outcome;
  for (Need& need : needs_) {
    if (Result<> chosen = Choose(need); !chosen) outcome = std::move(chosen);
  }
  return outcome;
}

Result<> VolumeBinding::Choose(Need& need) {
  const VolumeClaim& claim = *catalog_.FindClaim(need.key);
  if (claim.bound) return {};
  const std::vector<const PersistentVolume*> candidates = catalog_.Candidates(claim);
  for (const PersistentVolume* volume : candidates) {
    if (Uncovered(volume->reach, need.nodes) != nullptr) continue;
    need.volume = volume->name;
    catalog_.Earmark(*volume, claim);
    return {};
  }
  const internal::Node& first = *need.nodes.front();
  if (Covers(catalog_.Provisionable(claim), first)) {
    if (!claim.selected_node.empty()) need.annotated_version = claim.version;
    return {};
  }
  // Pods that share the claim are too far apart. An earmark draws them together.
  const auto near = std::ranges::find_if(candidates, [&first](const PersistentVolume* volume) {
    return Covers(volume->reach, first);
  });
  if (near != candidates.end()) catalog_.Earmark(**near, claim);
  return Fail(ErrorCode::kRefused, "no volume is left for claim {} on node {}{}", need.name,
              first.name(), need.nodes.size() > 1 ? " and the others that need it" : "");
}

void VolumeBinding::LookSoon() {
  if (done_ && !look_) look_ = client_.loop().After(Duration::zero(), [this] { Look(); });
}

void VolumeBinding::Look() {
  look_.reset();
  if (!outcome_) return Finish(outcome_);
  if (!catalog_.problem().empty()) return;
  for (auto need = needs_.begin(); need != needs_.end();) {
    const Result<bool> bound = Advance(*need);
    if (!bound) return Finish(std::unexpected(bound.error()));
    need = *bound ? needs_.erase(need) : std::next(need);
  }
  if (needs_.empty()) return Finish({});
  if (std::exchange(awaited_, needs_.front().name) == needs_.front().name) return;
  const auto on_wait = on_wait_;
  on_wait(fmt::format("waiting for volume claim {} to be bound", awaited_));
}

Result<bool> VolumeBinding::Advance(Need& need) {
  const VolumeClaim* claim = catalog_.FindClaim(need.key);
  if (claim == nullptr || claim->uid != need.uid) {
    return Fail(ErrorCode::kRefused, "volume claim {} was deleted", need.name);
  }
  if (!claim->defect.empty()) {
    return Fail(ErrorCode::kRefused, "volume claim {} {}", need.name, claim->defect);
  }
  if (!claim->bound) {
    BERTH_TRY(need.volume.empty() ? Provision(need, *claim) : TakeVolume(need, *claim));
    return false;
  }
  const PersistentVolume* volume = catalog_.FindVolume(claim->volume);
  if (volume == nullptr) return false;
  if (const internal::Node* node = Uncovered(volume->reach, need.nodes)) {
    return Fail(ErrorCode::kRefused, "claim {} got volume {}, which node {} cannot reach",
                need.name, volume->name, node->name());
  }
  return true;
}

Result<> VolumeBinding::TakeVolume(Need& need, const VolumeClaim& claim) {
  const PersistentVolume* volume = catalog_.FindVolume(need.volume);
  if (volume != nullptr && volume->claim_uid == claim.uid) return {};
  if (volume == nullptr || !volume->claim_uid.empty() ||
      (!volume->claim.empty() && volume->claim != need.key)) {
    return Fail(ErrorCode::kRefused, "volume {} is no longer free for claim {}", need.volume,
                need.name);
  }
  Patch(
      need, "/api/v1/persistentvolumes/" + net::UrlEscape(volume->name), volume->version,
      fmt::format(
          R"({{"metadata":{{"resourceVersion":{},"annotations":{{{}}}}},"spec":{{"claimRef":)"
          R"({{"apiVersion":"v1","kind":"PersistentVolumeClaim","namespace":{},"name":{},"uid":{}}}}}}})",
          kube::Quote(volume->version),
          volume->claim.empty() ? R"("pv.kubernetes.io/bound-by-controller":"yes")" : "",
          kube::Quote(claim.name_space), kube::Quote(claim.name), kube::Quote(claim.uid)));
  return {};
}

Result<> VolumeBinding::Provision(Need& need, const VolumeClaim& claim) {
  const std::string& node = need.nodes.front()->name();
  if (claim.selected_node == node) {
    need.annotated_version = claim.version;
  } else if (!claim.selected_node.empty()) {
    return Fail(ErrorCode::kRefused, "volume claim {} is being provisioned for another node, {}",
                need.name, claim.selected_node);
  } else if (need.annotated_version.empty()) {
    Patch(need, kube::CorePath(claim.name_space, "persistentvolumeclaims", claim.name),
          claim.version,
          fmt::format(R"({{"metadata":{{"resourceVersion":{},"annotations":{{"{}":{}}}}}}})",
                      kube::Quote(claim.version), kSelectedNodeAnnotation, kube::Quote(node)));
  } else if (need.annotated_version != claim.version) {
    // A provisioner takes the annotation away to ask for another node.
    catalog_.NoteFailure(claim, node);
    return Fail(ErrorCode::kRefused, "volume claim {} could not be provisioned for node {}",
                need.name, node);
  }
  return {};
}

// Each write is for one version of its object, so it is made once, and never undoes another's.
void VolumeBinding::Patch(Need& need, std::string path, const std::string& version,
                          std::string body) {
  if (need.write || need.pause || need.written_version == version) return;
  need.written_version = version;
  need.write = client_.Send(
      {.method = "PATCH", .path = std::move(path), .body = std::move(body)},
      [this, &need](const Result<kube::Response>& response) { OnPatched(need, response); });
}

// After a conflict or a deletion, the catalog will bring news.
void VolumeBinding::OnPatched(Need& need, const Result<kube::Response>& response) {
  need.write.reset();
  if (kube::IsTransient(response)) {
    need.written_version.clear();
    need.pause = client_.loop().After(need.backoff.Next(), [this, &need] {
      need.pause.reset();
      LookSoon();
    });
  } else if (response->ok()) {
    need.annotated_version = need.written_version;
  } else if (response->status != 409 && response->status != 404) {
    outcome_ = Fail(ErrorCode::kRefused, "cannot bind volume claim {}: {}", need.name,
                    kube::RefusalMessage(*response));
  }
  LookSoon();
}

void VolumeBinding::GiveUp() {
  for (const Need& need : needs_) {
    const VolumeClaim* claim = catalog_.FindClaim(need.key);
    if (claim != nullptr && !claim->bound && !claim->selected_node.empty()) {
      catalog_.NoteOverdue(*claim);
    }
  }
  Finish(Fail(ErrorCode::kUnavailable, "volume claim {} was not bound within {}",
              needs_.empty() ? "" : needs_.front().name, FormatDuration(kPatience)));
}

void VolumeBinding::Finish(Result<> outcome) {
  needs_.clear();
  look_.reset();
  deadline_.reset();
  std::exchange(done_, nullptr)(std::move(outcome));
}

}  // namespace berth::backends::kubernetes
