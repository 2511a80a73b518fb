#include "core/topology.h"

#include <algorithm>
#include <ranges>

#include "base/cloud_levels.h"

namespace berth::core {
namespace {

constexpr std::string_view kHostLabel = "kubernetes.io/hostname";

}  // namespace

void Level::Refresh(const Cluster& cluster) {
  domain_of_.resize(cluster.size(), kNoDomain);
  cluster.CatchUp(position_, [&](NodeId node) {
    int& domain = domain_of_[node];
    if (domain != kNoDomain && --members_[domain] == 0) --domains_;
    domain = kNoDomain;
    if (!cluster.present()[node]) return;
    const Node& spec = cluster.spec(node);
    if (is_host()) {
      domain = static_cast<int>(node);
    } else if (const std::string* label = LabelOf(spec)) {
      std::string path = *label;
      for (const std::string& key : within_) {
        path += '\0';
        if (const auto outer = spec.labels.find(key); outer != spec.labels.end()) {
          path += outer->second;
        }
      }
      domain = static_cast<int>(paths_.Intern(path));
    } else {
      return;
    }
    if (domain >= std::ssize(members_)) members_.resize(domain + 1);
    if (members_[domain]++ == 0) ++domains_;
  });
}

const std::string& Level::DomainName(const Node& node) const {
  return is_host() ? node.name : *LabelOf(node);
}

const std::string* Level::LabelOf(const Node& node) const {
  for (const std::string& key : labels_) {
    if (const auto label = node.labels.find(key); label != node.labels.end()) return &label->second;
  }
  return nullptr;
}

void Topology::Configure(const std::vector<TopologyLevel>& levels) {
  configured_ = !levels.empty();
  levels_.clear();
  if (!configured_) {
    for (const CloudLevel& level : CloudLevels()) levels_.emplace_back(level.name, level.labels);
  }
  std::vector<std::string> outer;
  for (const TopologyLevel& level : levels) {
    levels_.emplace_back(level.name, std::vector{level.label}, outer);
    outer.push_back(level.label);
  }
  levels_.emplace_back(std::string(kHostLevel), std::vector<std::string>());
  by_label_.clear();
}

std::vector<const Level*> Topology::Levels() {
  std::vector<const Level*> levels;
  for (Level& level : std::views::reverse(levels_)) {
    level.Refresh(cluster_);
    if (level.domains() > 0 || level.is_host()) levels.push_back(&level);
  }
  return levels;
}

const Level* Topology::Find(std::string_view name) {
  if (name.empty()) return nullptr;
  if (name == kHostLabel) name = kHostLevel;
  for (Level& level : levels_) {
    const bool labelled = configured_ && !level.is_host() && level.labels()[0] == name;
    if (level.name() != name && !labelled) continue;
    level.Refresh(cluster_);
    // A plain label such as "rack" serves where the clouds' labels for that level are missing.
    if (configured_ || level.domains() > 0 || level.is_host()) return &level;
  }
  return OfLabel(std::string(name));
}

const Level* Topology::OfLabel(const std::string& key) {
  Level& level = by_label_.try_emplace(key, key, std::vector{key}).first->second;
  level.Refresh(cluster_);
  return &level;
}

void Topology::Tidy() {
  std::erase_if(by_label_, [](const auto& entry) { return entry.second.domains() == 0; });
}

}  // namespace berth::core
