#include "control/pools/prospects.h"

#include <algorithm>

#include "base/check.h"

namespace berth::control {
namespace {

int64_t ReplicasOf(const core::Request& request) {
  int64_t replicas = 0;
  for (const core::Role& role : request.roles) replicas += role.count;
  return replicas;
}

}  // namespace

core::Node Prospects::NodeOf(const PoolRules& pool) const {
  core::Node node{.resources = pool.machine, .gpus = std::vector<std::string>(pool.machine_gpus)};
  const Venue venue = sites_.ProspectiveVenue(pool);
  if (venue.own) node.labels = pool.node_selector;
  if (const auto known = labels_.find(pool.name); known != labels_.end()) {
    node.labels.insert(known->second.begin(), known->second.end());
  }
  sites_.Locate(venue, "", node);
  return node;
}

bool Prospects::CouldHold(const PoolRules& pool, const core::Request& request) {
  return Grow(pool, ReplicasOf(request)).CouldHold(request);
}

std::optional<core::Amounts> Prospects::ProportionalShare(const PoolRules& pool,
                                                          const core::Role& role,
                                                          std::string_view queue) {
  return Grow(pool, 1).ProportionalShare(role, queue);
}

void Prospects::OnRulesChanged() {
  grown_.clear();
  std::erase_if(labels_, [&](const auto& each) { return !FindPool(rules_.pools, each.first); });
}

core::Scheduler& Prospects::Grow(const PoolRules& pool, int64_t replicas) {
  core::Node node = NodeOf(pool);
  const auto [entry, fresh] = grown_.try_emplace(pool.name);
  Grown& grown = entry->second;
  if (fresh || grown.pattern != node) {
    grown = {.pattern = node};
    BERTH_CHECK(grown.scheduler.Configure(rules_.policy).has_value());
  }
  for (; grown.nodes < std::min<int64_t>(replicas, pool.max_machines); ++grown.nodes) {
    node.name = fmt::format("{}/{}", pool.name, grown.nodes);
    grown.scheduler.PutNode(node);
  }
  return grown.scheduler;
}

}  // namespace berth::control
