#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "base/shared_text.h"
#include "control/nodes/closures.h"
#include "control/nodes/suspects.h"
#include "control/pools/pools.h"
#include "control/pools/sites.h"
#include "core/scheduler.h"

namespace berth::control {

// Passes nodes on to the core, each in its pool, and keeps out of use those that are unhealthy,
// drained, quarantined, unreachable or closed by the sizer.
class Nodes {
 public:
  struct Listener {
    // The core's nodes have changed.
    Task on_change;
    // The node has been unhealthy for too long.
    std::function<void(const std::string& node, const std::string& fault)> on_lost;
  };

  Nodes(Loop& loop, Journal& journal, core::Scheduler& scheduler, const Rules& rules,
        const Sites& sites, Listener listener);

  Result<> Restore(const StoredState& stored) { return closures_.Restore(stored); }
  void OnRulesChanged();
  void OnSiteChanged(const std::string& agent);
  // True if it is new.
  bool Put(const internal::Node& node);
  void Remove(const std::string& name);

  Result<> Drain(const std::string& name, const std::string& message);
  Result<> Resume(const std::string& name);
  // An empty cause or message undoes each.
  void SetDegraded(const std::string& pool, const std::string& cause);
  void SetLeaving(const std::string& name, const std::string& message);
  // These may quarantine a node.
  void OnAttemptOver(const JobRecord& job);
  void OnRefusal(const std::string& name, const JobRecord& job);

  bool IsLost(const std::string& name) const;
  // The condition that makes the node unhealthy, if any does.
  std::string Fault(const std::string& name) const;
  // Empty if the node has no GPU.
  std::string GpuProduct(const std::string& name) const;
  // Empty for one of the server's own.
  std::string AgentOf(const std::string& name) const;
  // Adds its state, its pool and its agent.
  void Describe(v1::Node& node) const;
  // Adds the pool and the agent of each one's node.
  void Describe(google::protobuf::RepeatedPtrField<v1::Replica>& replicas) const;
  // By name.
  std::vector<PoolNode> Members(const std::string& pool) const;
  bool HasReachable(const std::string& pool) const;
  bool HasAny(const std::string& agent) const;

 private:
  struct Known {
    // Each as "Type=Status", with a comma before and after.
    SharedText conditions;
    SharedText gpu_product;
    SharedText agent;
    SharedText pool;
    // As it was reported, where its pool may have changed that.
    std::optional<std::string> pool_label;
    std::vector<uint16_t> unnamed_gpus;
    std::optional<Time> last_used;
    // The condition that makes it unhealthy.
    SharedText fault;
    Subscription patience;
    bool cordoned = false;
    bool lost = false;
  };

  void Examine(const std::string& name, Known& node);
  bool IsReachable(const Known& node) const;
  bool IsReady(const std::string& name, const Known& node) const;
  bool IsOpen(const std::string& name) const;
  bool WasBlind(const v1::Attempt& attempt) const;
  void AwaitLoss(const std::string& name, Known& node);
  void TellCore(core::Node node, Known& known);
  void UpdateCore(const std::function<bool(const std::string&, const Known&)>& changed);
  void Judge(const std::string& name);
  std::unexpected<Error> NoSuchNode(const std::string& name) const;

  Loop& loop_;
  core::Scheduler& scheduler_;
  const Rules& rules_;
  const Sites& sites_;
  Listener listener_;
  std::unordered_map<std::string, Known> known_;
  // The causes, by pool.
  std::map<std::string, std::string> degraded_;
  // The messages, by node.
  std::map<std::string, std::string> leaving_;
  Closures closures_;
  Suspects suspects_;
};

}  // namespace berth::control
