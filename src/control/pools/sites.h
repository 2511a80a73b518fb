#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/loop.h"
#include "control/backend.h"
#include "control/pools/venues.h"
#include "control/rules.h"

namespace berth::control {

// The server's own backend and its agents: what each can run, and which can be seen now. The empty
// name stands for the server's own.
class Sites {
 public:
  struct Known {
    internal::Site site;
    // When its last problem ended.
    Time seen_since;
  };

  Sites(Loop& loop, const Rules& rules, const BackendTraits& own);

  void OnRulesChanged();
  // If that adds a venue, returns the venues as they were.
  std::optional<Venues> Put(const internal::Site& site);
  void Remove(const std::string& agent);
  void OnHealth(const std::string& problem);
  // Until then, or until the server's own site has been well, no other is given work.
  void StopAwaitingOwn() { awaits_own_ = false; }

  const Venues& venues() const { return venues_; }
  // By name.
  const std::map<std::string, Known>& agents() const { return agents_; }
  std::vector<std::string> AgentsOf(const std::string& pool) const;
  bool has_own_machine() const { return has_own_ && own_.site.kind() == internal::Site::MACHINE; }
  // There is no agent, and none can be had without it.
  bool own_stands_alone() const { return agents_.empty() && !BuysMachines(); }
  // Whether the pool would take some of the server's own nodes.
  bool HasOwnNodesIn(const PoolRules& pool) const;
  // Those of the sites that there are, and of the machines that pools can grow by.
  const std::vector<Venue>& Live() const;
  // The pool matters only for the server's own site.
  Venue VenueOf(const std::string& agent, const std::string& pool) const;
  Venue ProspectiveVenue(const PoolRules& pool) const;
  // Whether it has neither an agent nor a way to get nodes without one.
  bool AwaitsAgents(const PoolRules& pool) const;
  // It awaits agents, and the job names it or has nowhere else to go.
  bool MayWaitForAgents(const PoolRules& pool, const internal::JobDefinition& job) const;

  std::string PoolOf(const std::string& agent, const core::Labels& labels) const;
  // Gives a node of that venue its island, its priority and its pool's label and GPU type.
  void Locate(const Venue& venue, const std::string& agent, core::Node& node) const;

  // Why it cannot be seen. Empty if it can.
  const std::string& Problem(const std::string& agent) const;
  // The same, in words that name the site.
  std::string DescribeProblem(const std::string& agent) const;
  // Since when it could be seen without a break, which is now if it cannot.
  Time SeenSince(const std::string& agent) const;
  // Why no site at all can be given work. Empty if one can, or if jobs wait for agents.
  const std::string& Pause() const;

 private:
  bool BuysMachines() const;
  void SetOwnProblem();

  Loop& loop_;
  const Rules& rules_;
  bool has_own_;
  bool own_shares_gpus_;
  Known own_;
  // The own site has a problem if either of these says so.
  std::string health_problem_ = "the nodes are not known yet";
  std::string own_site_problem_;
  bool awaits_own_ = true;
  std::map<std::string, Known> agents_;
  // By pool: the last machine that joined it, which the next is taken to be like.
  std::map<std::string, Venue> last_joined_;
  Venues venues_;
  mutable std::optional<std::vector<Venue>> live_;
};

}  // namespace berth::control
