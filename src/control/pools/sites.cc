#include "control/pools/sites.h"

#include <algorithm>
#include <set>

#include "control/attempts/outcome.h"
#include "schema/config_rules.h"

namespace berth::control {
namespace {

using internal::Site;

std::string IslandOf(const Venue& venue) {
  if (venue.own) return "";
  return venue.is_cluster() ? "cluster " + venue.cluster
                            : fmt::format("{} {}", Site::Kind_Name(venue.kind), venue.pool);
}

void SetSiteProblem(const std::string& problem, Time now, Sites::Known& known) {
  if (problem.empty() && !known.site.problem().empty()) known.seen_since = now;
  known.site.set_problem(problem);
}

}  // namespace

Sites::Sites(Loop& loop, const Rules& rules, const BackendTraits& own)
    : loop_(loop), rules_(rules), has_own_(own.name != "none"), own_shares_gpus_(own.shares_gpus) {
  own_.site.set_kind(own.runs_images ? Site::CLUSTER : Site::MACHINE);
  own_.site.set_runs_images(own.runs_images);
  SetOwnProblem();
}

void Sites::OnRulesChanged() {
  venues_ = Venues(rules_.pools, rules_.has_pools || !has_own_);
  live_.reset();
  for (Venue venue : Live()) {
    venues_.Add(venue);
    if (!venue.own || venue.is_cluster()) continue;
    // Its container engine may come or go, which then calls for no look at every waiting job.
    venue.runs_images = !venue.runs_images;
    venues_.Add(venue);
  }
}

std::optional<Venues> Sites::Put(const Site& site) {
  if (site.agent().empty()) {
    own_site_problem_ = StorableText(site.problem());
    SetOwnProblem();
    own_.site.set_runs_images(site.runs_images() || own_.site.kind() == Site::CLUSTER);
    live_.reset();
    return std::nullopt;
  }
  const auto [entry, fresh] = agents_.try_emplace(site.agent(), Known{site, loop_.Now()});
  const std::string before = VenueOf(site.agent(), "").Name();
  Known& known = entry->second;
  SetSiteProblem(StorableText(site.problem()), loop_.Now(), known);
  const std::string problem = known.site.problem();
  known.site = site;
  known.site.set_problem(problem);
  const Venue venue = VenueOf(site.agent(), "");
  if (!fresh && venue.Name() == before) return std::nullopt;
  if (site.kind() == Site::MACHINE) last_joined_[site.pool()] = venue;
  live_.reset();
  if (venues_.Has(venue)) return std::nullopt;
  Venues outdated = venues_;
  venues_.Add(venue);
  return outdated;
}

void Sites::Remove(const std::string& agent) {
  agents_.erase(agent);
  live_.reset();
}

void Sites::OnHealth(const std::string& problem) {
  if (problem.empty()) StopAwaitingOwn();
  health_problem_ = StorableText(problem);
  SetOwnProblem();
}

std::vector<std::string> Sites::AgentsOf(const std::string& pool) const {
  std::vector<std::string> names;
  for (const auto& [agent, known] : agents_) {
    if (known.site.pool() == pool) names.push_back(agent);
  }
  return names;
}

bool Sites::HasOwnNodesIn(const PoolRules& pool) const {
  return has_own_ && (!pool.node_selector.empty() || pool.name == schema::kDefaultPool);
}

const std::vector<Venue>& Sites::Live() const {
  if (live_) return *live_;
  live_.emplace();
  std::set<std::string> names;
  const auto add = [&](const Venue& venue) {
    if (names.insert(venue.Name()).second) live_->push_back(venue);
  };
  for (const PoolRules* pool : ByPriority(rules_.pools)) {
    if (HasOwnNodesIn(*pool)) add(VenueOf("", pool->name));
    if (pool->sized()) add(ProspectiveVenue(*pool));
  }
  for (const auto& [agent, known] : agents_) add(VenueOf(agent, ""));
  return *live_;
}

Venue Sites::VenueOf(const std::string& agent, const std::string& pool) const {
  if (agent.empty()) {
    return {.pool = pool,
            .kind = own_.site.kind(),
            .own = true,
            .runs_images = own_.site.runs_images(),
            .shares_gpus = own_shares_gpus_};
  }
  const auto known = agents_.find(agent);
  if (known == agents_.end()) return {};
  const Site& site = known->second.site;
  Venue venue{.pool = site.pool(),
              .kind = site.kind(),
              .runs_images = site.kind() == Site::CLUSTER,
              .shares_gpus = site.kind() != Site::CLUSTER};
  if (site.kind() == Site::CLUSTER) venue.cluster = agent;
  if (site.kind() != Site::MACHINE) return venue;
  venue.runs_images = site.runs_images();
  venue.accounts = site.accounts();
  if (site.accounts() != Site::SINGLE_USER) venue.user = site.user();
  return venue;
}

Venue Sites::ProspectiveVenue(const PoolRules& pool) const {
  if (pool.provider == PoolRules::Provider::kPlaceholders) return VenueOf("", pool.name);
  if (pool.provider == PoolRules::Provider::kWorkers) return {pool.name, Site::WORKER};
  const auto last = last_joined_.find(pool.name);
  return last == last_joined_.end() ? Venue{.pool = pool.name, .runs_images = true} : last->second;
}

bool Sites::AwaitsAgents(const PoolRules& pool) const {
  return std::ranges::count(Live(), pool.name, &Venue::pool) == 0;
}

bool Sites::MayWaitForAgents(const PoolRules& pool, const internal::JobDefinition& job) const {
  return (job.spec().pool() == pool.name || Live().empty()) && AwaitsAgents(pool);
}

std::string Sites::PoolOf(const std::string& agent, const core::Labels& labels) const {
  if (!agent.empty()) return VenueOf(agent, "").pool;
  for (const PoolRules& pool : rules_.pools) {
    if (!pool.node_selector.empty() && std::ranges::includes(labels, pool.node_selector)) {
      return pool.name;
    }
  }
  return std::string(schema::kDefaultPool);
}

void Sites::Locate(const Venue& venue, const std::string& agent, core::Node& node) const {
  const PoolRules* pool = FindPool(rules_.pools, venue.pool);
  node.venue = venue.Name();
  node.island = IslandOf(venue);
  node.priority = pool == nullptr ? 0 : pool->rank;
  if (rules_.has_pools || !venue.own) node.labels[kPoolLabel] = venue.pool;
  if (!agent.empty()) node.labels[kAgentLabel] = agent;
  if (pool != nullptr) std::ranges::replace(node.gpus, std::string(), pool->gpu_type);
}

const std::string& Sites::Problem(const std::string& agent) const {
  static const std::string unknown = "it has not been heard from";
  if (agent.empty()) return own_.site.problem();
  const auto known = agents_.find(agent);
  return known == agents_.end() ? unknown : known->second.site.problem();
}

std::string Sites::DescribeProblem(const std::string& agent) const {
  const std::string& problem = Problem(agent);
  if (agent.empty() || problem.empty()) return problem;
  if (problem.starts_with("it ")) return "agent " + agent + problem.substr(2);
  return problem.starts_with("agent ") ? problem : fmt::format("agent {}: {}", agent, problem);
}

Time Sites::SeenSince(const std::string& agent) const {
  if (!Problem(agent).empty()) return loop_.Now();
  return (agent.empty() ? own_ : agents_.at(agent)).seen_since;
}

const std::string& Sites::Pause() const {
  static const std::string none;
  if (own_.site.problem().empty()) return none;
  const auto is_well = [](const auto& each) { return each.second.site.problem().empty(); };
  const bool others_go_on = BuysMachines() || std::ranges::any_of(agents_, is_well);
  return others_go_on && !awaits_own_ ? none : own_.site.problem();
}

bool Sites::BuysMachines() const {
  return std::ranges::count(rules_.pools, PoolRules::Provider::kCommands, &PoolRules::provider) > 0;
}

void Sites::SetOwnProblem() {
  SetSiteProblem(health_problem_.empty() ? own_site_problem_ : health_problem_, loop_.Now(), own_);
}

}  // namespace berth::control
