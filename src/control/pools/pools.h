#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/listeners.h"
#include "base/loop.h"
#include "berth/v1/api.pb.h"
#include "control/job_record.h"
#include "control/pool_rules.h"
#include "core/request.h"
#include "core/views.h"

namespace berth::control {

class Controller;

// What the sizer knows of a pool.
struct PoolOutlook {
  // Why it is degraded. Empty while it is healthy.
  std::string degraded;
  // Machines that were ordered, and have not come up.
  int pending = 0;
  // How many more it may order.
  int headroom = 0;
  // Though degraded: only its growth is in trouble.
  bool takes_work = false;
  // What its next machines are expected to have.
  core::Labels labels;

  bool operator==(const PoolOutlook&) const = default;
};

struct PoolNode {
  // `view.node.schedulable` is false also while its pool is degraded, or it is closed.
  core::NodeView view;
  // Empty for the server's own.
  std::string agent;
  // Its site has no problem.
  bool reachable = false;
  // It is reachable, and it is neither unhealthy, cordoned, drained nor quarantined.
  bool ready = false;
  // By Pools::Close.
  bool closed = false;
  // When an attempt there last ended. Nothing if none has since the server started.
  std::optional<Time> last_used;

  // No job runs there or counts on its room. Occupants may.
  bool idle() const { return view.jobs.empty() && !view.reserved; }
};

struct StartTimes {
  struct Sample {
    Time ended;
    Duration took;
  };

  // The last 64 attempts that came to run, or reached their start timeout; oldest first.
  std::deque<Sample> recent;
  // When each attempt that is still starting began, oldest first. Here and above, the time in which
  // its site could not be seen does not count.
  std::vector<Time> starting_since;
};

// The state of pools, and what the sizer works with. A call that names an unknown pool does
// nothing. Outlooks and closures are not stored: set them again after a restart.
class Pools {
 public:
  Pools(Loop& loop, Controller& controller);

  // A degraded pool's nodes take no new work, unless it `takes_work`. A change of health is
  // published as an event, unless it is only `restored`. A healthy pool's pending machines and
  // headroom are the core's nodes to come.
  void SetOutlook(const std::string& pool, const PoolOutlook& outlook, bool restored = false);
  const PoolOutlook& outlook(const std::string& pool) const;

  // The node that one more machine of a sized pool would be, as far as that can be known, and with
  // no name. A core::Scheduler that has such nodes tells what they would let start.
  std::optional<core::Node> Prospect(const std::string& pool) const;
  // By name.
  std::vector<PoolNode> Members(const std::string& pool) const;
  StartTimes StartTimesOf(const std::string& pool) const;

  // Nothing new starts on a closed node, so one that was idle stays so. It need not have come yet.
  // The closure ends with Reopen, or when the node goes.
  void Close(const std::string& node, const std::string& message);
  void Reopen(const std::string& node);

  // Runs `task` after each pass, and so after any change to nodes, sites, waiting or running jobs
  // or the config, but not before the nodes are known. It may call all of the above; a change that
  // it makes leads to another pass.
  [[nodiscard]] Subscription OnChange(Task task) { return listeners_.Add(std::move(task)); }

  // The rest is for the controller.
  void OnPass() { listeners_.Notify(); }
  void OnRulesChanged();
  void OnMoved(const JobRecord& job);
  // Highest priority first.
  v1::ListPoolsResponse List() const;
  // "healthy", "degraded" or "offline".
  const char* HealthOf(const PoolRules& pool) const;
  // Why none of the pool's sites can be seen. Empty if one can.
  std::string Absence(const PoolRules& pool) const;

 private:
  struct Starting {
    std::string pool;
    std::string agent;
    Time since;
  };

  const PoolRules* Find(const std::string& pool) const;
  Time Since(const Starting& starting) const;
  void CountNodesToCome();
  v1::Pool Describe(const PoolRules& rules) const;

  Loop& loop_;
  Controller& controller_;
  std::map<std::string, PoolOutlook> outlooks_;
  std::map<JobId, Starting> starting_;
  std::map<std::string, std::deque<StartTimes::Sample>> samples_;
  Listeners listeners_;
};

}  // namespace berth::control
