#include "backends/kubernetes/volumes.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "backends/kubernetes/volume_binding.h"
#include "backends/kubernetes/volume_catalog.h"
#include "backends/kubernetes/volume_rules.h"

namespace berth::backends::kubernetes {

// The catalog is opened by the first waiting pod that needs it. Until it has been read once, only
// such pods wait for it, so that a missing permission stalls no others.
class Volumes::Impl {
 public:
  Impl(kube::Client& client, Listener listener) : client_(client), listener_(std::move(listener)) {}

  void Observe(kube::Json object) {
    if (!object["spec"]["volumes"]) return;
    const std::string uid = object["metadata"]["uid"].string();
    const bool waits = object["spec"]["nodeName"].text().empty();
    auto known = pods_.find(uid);
    if (known == pods_.end()) {
      PodVolumes volumes = ReadPodVolumes(object);
      if (!volumes.needs_catalog() && volumes.disks.marks().empty()) return;
      for (const PodVolumes::Use& use : volumes.uses) {
        std::set<std::string>& users = users_[volumes.KeyOf(use)];
        if (users.size() == 1) Reconsider(users);
        users.insert(uid);
      }
      known = pods_.emplace(uid, Pod{.volumes = std::move(volumes)}).first;
    } else if (known->second.waits == waits) {
      return;
    }
    Pod& pod = known->second;
    pod.waits = waits;
    if (waits && pod.volumes.needs_catalog()) OpenCatalog();
    Update(pod);
  }

  void Forget(const std::string& uid) {
    const auto pod = pods_.extract(uid);
    if (!pod) return;
    unsettled_.erase(uid);
    const PodVolumes& volumes = pod.mapped().volumes;
    for (const PodVolumes::Use& use : volumes.uses) {
      std::set<std::string>& users = users_[volumes.KeyOf(use)];
      users.erase(uid);
      if (users.empty()) users_.erase(volumes.KeyOf(use));
    }
  }

  Result<> Describe(const std::string& uid, internal::PodRules& rules) const {
    const auto pod = pods_.find(uid);
    if (pod == pods_.end()) return {};
    const std::string& obstacle = pod->second.obstacle;
    if (!obstacle.empty()) return Fail(ErrorCode::kRefused, "{}", obstacle);
    rules.MergeFrom(pod->second.rules);
    return {};
  }

  void AddLimits(internal::Node& node) const {
    if (const auto* limits = catalog_ ? catalog_->FindLimits(node.name()) : nullptr) {
      for (const auto& [resource, count] : *limits) (*node.mutable_resources())[resource] = count;
    }
  }

  bool NeedsBinding(const std::string& uid) const {
    const auto pod = pods_.find(uid);
    return pod != pods_.end() && pod->second.waits && HasUnboundClaim(pod->second.volumes);
  }

  Subscription Bind(const std::vector<Seat>& seats,
                    std::function<void(const std::string& message)> on_wait, Callback<> done) {
    OpenCatalog();
    auto binding = std::make_shared<VolumeBinding>(client_, *catalog_, Resolve(seats),
                                                   std::move(on_wait), std::move(done));
    bindings_.push_back(binding);
    return binding;
  }

  const std::string& problem() const { return problem_; }

 private:
  struct Pod {
    PodVolumes volumes;
    bool waits = false;
    internal::PodRules rules;
    // Why it must wait wherever there is room.
    std::string obstacle;
  };

  void OpenCatalog() {
    if (catalog_) return;
    catalog_ = std::make_unique<VolumeCatalog>(
        client_, VolumeCatalog::Listener{.on_claim = [this](const auto& key) { OnClaim(key); },
                                         .on_supply = [this] { OnSupply(); },
                                         .on_limits = listener_.on_limits_changed,
                                         .on_problem_changed = [this] { OnProblemChanged(); }});
  }

  void OnClaim(const std::string& key) {
    if (const auto users = users_.find(key); users != users_.end()) Reconsider(users->second);
  }

  void OnSupply() {
    supply_changed_ = true;
    SettleSoon();
  }

  void OnProblemChanged() {
    if (!listed_ && catalog_->problem().empty()) {
      listed_ = true;
      for (const auto& [uid, pod] : pods_) doubtful_.insert(uid);
    }
    OnSupply();
  }

  void Reconsider(const std::set<std::string>& uids) {
    doubtful_.insert(uids.begin(), uids.end());
    SettleSoon();
  }

  void SettleSoon() {
    if (!settling_) settling_ = client_.loop().After(Duration::zero(), [this] { Settle(); });
  }

  // Pods that hold volumes are reported before those that wait for them.
  void Settle() {
    settling_.reset();
    if (std::exchange(supply_changed_, false)) {
      doubtful_.insert(unsettled_.begin(), unsettled_.end());
    }
    std::vector<std::pair<bool, std::string>> changed;
    for (const std::string& uid : std::exchange(doubtful_, {})) {
      const auto pod = pods_.find(uid);
      if (pod != pods_.end() && Update(pod->second)) changed.emplace_back(pod->second.waits, uid);
    }
    std::ranges::sort(changed);
    for (const auto& [waits, uid] : changed) listener_.on_change(uid);
    std::erase_if(bindings_, [](const auto& binding) { return binding.expired(); });
    for (const auto& binding : bindings_) binding.lock()->LookSoon();
    if (listed_ && std::exchange(problem_, catalog_->problem()) != catalog_->problem()) {
      listener_.on_problem_changed();
    }
  }

  // Whether what Describe gives has changed.
  bool Update(Pod& pod) {
    internal::PodRules rules = pod.volumes.disks;
    std::string obstacle;
    if (listed_) AddHoldings(*catalog_, pod.volumes, rules);
    if (pod.waits && pod.volumes.needs_catalog()) obstacle = AddRules(pod.volumes, rules);
    if (pod.waits && (!obstacle.empty() || HasUnboundClaim(pod.volumes))) {
      unsettled_.insert(pod.volumes.uid);
    } else {
      unsettled_.erase(pod.volumes.uid);
    }
    const bool changed =
        obstacle != pod.obstacle || rules.SerializeAsString() != pod.rules.SerializeAsString();
    pod.rules = std::move(rules);
    pod.obstacle = std::move(obstacle);
    return changed;
  }

  // Gives the obstacle, if there is one.
  std::string AddRules(const PodVolumes& volumes, internal::PodRules& rules) const {
    if (!listed_) return "its volumes are not known yet: " + catalog_->problem();
    const Result<> added = AddClaimRules(
        *catalog_, volumes, [this](const std::string& key) { return users_.at(key).size() > 1; },
        rules);
    return added ? "" : added.error().message;
  }

  bool HasUnboundClaim(const PodVolumes& volumes) const {
    return std::ranges::any_of(volumes.uses, [&](const PodVolumes::Use& use) {
      const VolumeClaim* claim = listed_ ? catalog_->FindClaim(volumes.KeyOf(use)) : nullptr;
      return claim == nullptr || !claim->bound;
    });
  }

  Result<std::vector<VolumeBinding::Seat>> Resolve(const std::vector<Seat>& seats) const {
    std::vector<VolumeBinding::Seat> resolved;
    for (const Seat& seat : seats) {
      const auto pod = pods_.find(seat.pod_uid);
      if (pod == pods_.end() || !pod->second.waits || pod->second.volumes.uses.empty()) continue;
      if (!listed_) return Fail(ErrorCode::kUnavailable, "{}", pod->second.obstacle);
      const internal::Node* node = listener_.find_node(seat.node);
      if (node == nullptr) return Fail(ErrorCode::kNotFound, "node {} went away", seat.node);
      resolved.push_back({pod->second.volumes, *node});
    }
    return resolved;
  }

  kube::Client& client_;
  Listener listener_;
  std::unique_ptr<VolumeCatalog> catalog_;
  bool listed_ = false;
  std::string problem_;

  // Only those with claims or disks, by UID.
  std::unordered_map<std::string, Pod> pods_;
  // The UIDs of the pods that use each claim.
  std::unordered_map<std::string, std::set<std::string>> users_;
  // The waiting pods whose rules depend on more than their own claims and volumes.
  std::set<std::string> unsettled_;
  std::set<std::string> doubtful_;
  bool supply_changed_ = false;
  Subscription settling_;
  std::vector<std::weak_ptr<VolumeBinding>> bindings_;
};

Volumes::Volumes(kube::Client& client, Listener listener)
    : impl_(std::make_unique<Impl>(client, std::move(listener))) {}

Volumes::~Volumes() = default;

void Volumes::Observe(kube::Json pod) { impl_->Observe(pod); }

void Volumes::Forget(const std::string& uid) { impl_->Forget(uid); }

Result<> Volumes::Describe(const std::string& uid, internal::PodRules& rules) const {
  return impl_->Describe(uid, rules);
}

void Volumes::AddLimits(internal::Node& node) const { impl_->AddLimits(node); }

bool Volumes::NeedsBinding(const std::string& uid) const { return impl_->NeedsBinding(uid); }

Subscription Volumes::Bind(const std::vector<Seat>& seats,
                           std::function<void(const std::string& message)> on_wait,
                           Callback<> done) {
  return impl_->Bind(seats, std::move(on_wait), std::move(done));
}

const std::string& Volumes::problem() const { return impl_->problem(); }

}  // namespace berth::backends::kubernetes
