#pragma once

// Relations and attachments, worked out by looking at every pod for every question.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/request.h"

namespace berth::core {

// Knows only CPUs, and neither selectors nor taints.
struct RuleModel {
  struct Pod {
    JobId job = 0;
    Role role;
    std::string node;
  };

  std::map<std::string, Node> nodes;
  std::vector<Pod> pods;

  bool Allows(const Role& role, const Node& node) const {
    int64_t free = node.resources[0].value;
    for (const Pod& pod : pods) free -= pod.node == node.name ? pod.role.resources[0].value : 0;
    const auto holds = [&](const Relation& each) { return Holds(each, role, node); };
    return free >= role.resources[0].value && Admits(role, node) && Attaches(role, node) &&
           std::ranges::all_of(role.rules.relations, holds);
  }

  // Whether the pods can come in some order, each on its own node or, if it names none, on any.
  bool Seats(const std::vector<Pod>& coming) {
    for (size_t i = 0; i < coming.size(); ++i) {
      std::vector<Pod> rest = coming;
      rest.erase(rest.begin() + static_cast<ptrdiff_t>(i));
      for (const auto& [name, node] : nodes) {
        if ((!coming[i].node.empty() && coming[i].node != name) || !Allows(coming[i].role, node))
          continue;
        pods.push_back({0, coming[i].role, name});
        const bool seats = Seats(rest);
        pods.pop_back();
        if (seats) return true;
      }
    }
    return coming.empty();
  }

  static bool Admits(const Role& role, const Node& node) {
    return std::ranges::all_of(role.rules.constraints,
                               [&](const NodeConstraint& each) { return each.Admits(node); });
  }

  static std::optional<std::string> DomainOf(const Relation& relation, const Node& node) {
    if (relation.scope == Relation::Scope::kCluster) return "";
    if (relation.scope == Relation::Scope::kNode) return node.name;
    if (!node.labels.contains(relation.topology_key)) return std::nullopt;
    return node.labels.at(relation.topology_key);
  }

  static bool Carries(const Role& role, const Relation& relation) {
    return std::ranges::count(role.rules.marks, relation.mark) > 0;
  }

  // The carriers in each domain.
  std::map<std::string, int> Count(const Relation& relation, const Role& role) const {
    std::map<std::string, int> counts;
    for (const auto& [name, node] : nodes) {
      const Node& each = node;
      const auto lacks = [&](const Relation& other) {
        return other.kind == Relation::Kind::kSpread && other.weight == 0 && !DomainOf(other, each);
      };
      const bool left_out = relation.kind == Relation::Kind::kSpread &&
                            (std::ranges::any_of(role.rules.relations, lacks) ||
                             (!relation.ignores_affinity && !Admits(role, node)));
      if (left_out || !DomainOf(relation, node)) continue;
      int& count = counts[*DomainOf(relation, node)];
      for (const Pod& pod : pods) count += pod.node == name && Carries(pod.role, relation) ? 1 : 0;
    }
    return counts;
  }

  bool Holds(const Relation& relation, const Role& role, const Node& node) const {
    const auto domain = DomainOf(relation, node);
    if (relation.weight > 0) return true;
    if (!domain) return relation.kind == Relation::Kind::kApart;
    auto counts = Count(relation, role);
    const int here = counts.contains(*domain) ? counts.at(*domain) : 0;
    if (relation.kind == Relation::Kind::kApart) return here == 0;
    if (relation.kind == Relation::Kind::kTogether) return here > 0 || GoesFirst(relation, role);
    int least = std::ssize(counts) < std::max(relation.min_domains, 1) ? 0 : here;
    for (const auto& [name, count] : counts) least = std::min(least, count);
    return here + (Carries(role, relation) ? 1 : 0) - least <= relation.max_skew;
  }

  bool GoesFirst(const Relation& relation, const Role& role) const {
    for (const Relation& other : role.rules.relations) {
      if (other.kind != relation.kind || other.mark != relation.mark || other.weight > 0) continue;
      for (const auto& [domain, count] : Count(other, role)) {
        if (count > 0) return false;
      }
    }
    return Carries(role, relation);
  }

  bool Attaches(const Role& role, const Node& node) const {
    if (node.resources.size() < 2) return true;
    std::set<std::string> volumes;
    for (const Pod& pod : pods) {
      if (pod.node != node.name) continue;
      for (const Attachment& each : pod.role.rules.attachments) volumes.insert(each.volume);
    }
    const auto before = std::ssize(volumes);
    for (const Attachment& each : role.rules.attachments) volumes.insert(each.volume);
    return std::ssize(volumes) == before || std::ssize(volumes) <= node.resources[1].value;
  }
};

}  // namespace berth::core
