#pragma once

// Why a job waits, as facts. Turning them into prose is the caller's work.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "core/request.h"

namespace berth::core {

// Stands for GPUs, in thousandths, wherever these facts name a resource.
inline constexpr std::string_view kGpu = "gpu";

// Each comment names the members of Obstacle that the cause fills in.
enum class Cause {
  kNone,            // nothing: the next pass can start it
  kUnknownLevel,    // no node has the required topology level: `unknown`, `known`
  kUnknownGpuType,  // no node has any of a role's GPU types: `unknown`, `known`, `fit.role`
  kNeverFits,       // it would not fit even on empty nodes: `fit`, counted as if they were empty
  kQueueLimit,      // `quota`
  kUserLimit,       // `quota`
  kGuaranteed,      // the room is guaranteed to others, and lent only to preemptible work: `quota`
  kResources,       // too little is free: `fit`
  kFragmentation,   // enough is free in all, but scattered over nodes or devices: `fit`
  kTopology,        // the replicas fit, but in no one domain of the required level: `fit`
  kReserved,        // it fits, but would delay the reservation of `other_job`
  kBehind,          // it fits, but under Order::kFcfs nothing passes `other_job`
  kEvicting,        // jobs that were evicted for it are still stopping: `fit`
};

enum class NodeRule {
  kBarred,  // `detail` is the bar's `source`
  kUnschedulable,
  kExcluded,       // one of Request::excluded_nodes
  kQueueSelector,  // `detail` is "key=value"
  kSelector,       // `detail` is "key=value"
  kTaint,          // `detail` is the taint's key
  kTopologyLabel,  // the node is in no domain of the required level, which `detail` names
  kGpuType,
  kResource,  // `detail` is the resource, or kGpu
  // For these, `detail` is the rule's `source`.
  kConstraint,
  kTogether,
  kApart,
  kSpread,
  kAttachment,  // `detail` is the resource
};

// A node counts under the first rule that excludes it.
struct Exclusion {
  NodeRule rule = NodeRule::kResource;
  std::string detail;
  int nodes = 0;
  // For kResource: what a replica needs, and the most that one of these nodes has for it.
  int64_t needed = 0;
  int64_t most = 0;
};

// How near the job comes to fitting, told for the role that falls shortest.
struct FitFacts {
  int role = 0;
  int replicas = 0;          // the role's count
  int replicas_fitting = 0;  // if equal to `replicas`, the roles fit one by one but not together
  int nodes = 0;             // in the cluster
  std::vector<Exclusion> exclusions;  // most nodes first
  // The resource in shortest supply, what the role needs of it in all, and how much of it is free
  // on the nodes that the role may use.
  std::string resource;
  int64_t needed = 0;
  int64_t free = 0;
  // More replicas would fit if they could span islands.
  bool split = false;
  // With a required level: the domain that holds the most replicas, and how many.
  std::string level;
  std::string best_domain;
  int best_domain_replicas = 0;
};

struct QuotaFacts {
  // The queue whose limit binds, perhaps an ancestor. For kGuaranteed, the job's own queue.
  std::string queue;
  std::string resource;  // or kGpu
  std::string gpu_type;  // set if the quota is for one type
  // For kGuaranteed, `used` is 0 and `allowed` is what the job could have without borrowing.
  int64_t allowed = 0;
  int64_t used = 0;
  int64_t needed = 0;
};

struct Obstacle {
  Cause cause = Cause::kNone;
  // No job's end would remove it: that takes other nodes, another policy or another request.
  bool permanent = false;
  FitFacts fit;
  QuotaFacts quota;
  std::string unknown;
  std::vector<std::string> known;
  JobId other_job = 0;
};

// Changes to the job that would let it start sooner.
struct Remedies {
  // With a limit of at most this, it would backfill now.
  std::optional<Duration> limit;
  // It would start now if it were preemptible.
  bool preemptible = false;
  // With at least this priority, it would evict other work or take a reservation's room now.
  std::optional<int32_t> priority;
  // It would fit now without its required topology.
  bool without_topology = false;
  // It would fit now if it accepted one of these products.
  std::vector<std::string> gpu_products;
  // It would fit now if the role `fit.role` had only this many replicas.
  std::optional<int> replicas;
};

struct Explanation {
  // Its place among the jobs that wait in its own queue, from 1, and how many those are.
  int64_t place = 0;
  int64_t waiting = 0;
  Obstacle obstacle;
  // It holds a reservation.
  bool reserved = false;
  // The reservation's time, if limits alone vouch for it and no other scheduler fills its nodes.
  std::optional<Time> starts_by;
  // From predicted run times and the work ahead. Never before now, nor after `starts_by`.
  std::optional<Time> estimate;
  // Running jobs whose room the reservation or the evictions count on, last to end first.
  std::vector<JobId> waits_for;
  Remedies remedies;
};

struct DryRun {
  // Where the job would start now; empty if it would wait.
  std::vector<Placement> replicas;
  // Filled in if it would wait.
  Explanation explanation;
  // The jobs that would be evicted for it.
  std::vector<JobId> victims;
};

}  // namespace berth::core
