#include "control/explain/obstacles.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/text.h"
#include "control/requests/visibility.h"
#include "control/to_core.h"

namespace berth::control {
namespace {

using core::Cause;
using core::NodeRule;

std::string Noun(std::string_view resource) {
  if (resource == core::kGpu) return "GPUs";
  return resource == kCpu ? "CPUs" : std::string(resource);
}

std::string Number(std::string_view resource, int64_t amount) {
  amount = std::max<int64_t>(amount, 0);
  return resource == core::kGpu ? FormatMilli(amount) : FormatAmount(resource, amount);
}

// "8 h100 GPUs", "1 CPU", "16Gi of memory".
std::string Amount(std::string_view resource, int64_t amount, std::string_view gpu_type = "") {
  const std::string number = Number(resource, amount);
  std::string noun = Noun(resource);
  const bool countable = resource == core::kGpu || resource == kCpu || resource == kPods;
  if (countable && number == "1") noun.pop_back();
  const std::string_view between = countable ? gpu_type : "of";
  return fmt::format("{} {}{}{}", number, between, between.empty() ? "" : " ", noun);
}

// "It needs 16 replicas, each with 8 h100 GPUs and 96 CPUs"
std::string Needs(const JobRecord& job, int role_index) {
  const v1::Role& spec = job.definition.spec().roles(role_index);
  const core::Role role = ToCore(spec, job.Held(role_index));
  std::vector<std::string> amounts;
  if (role.gpu_milli > 0) {
    amounts.push_back(Amount(core::kGpu, role.gpu_milli, Enumerate(role.gpu_types, "or")));
  }
  for (const core::Amount& amount : role.resources) {
    if (amount.value > 0) amounts.push_back(Amount(amount.resource, amount.value));
  }
  const std::string subject = job.definition.roles_size() == 1 ? "It" : "Its role " + spec.name();
  if (amounts.empty()) return fmt::format("{} needs {}", subject, Count(role.count, "replica"));
  if (role.count == 1) return fmt::format("{} needs {}", subject, Enumerate(amounts));
  return fmt::format("{} needs {} replicas, each with {}", subject, role.count, Enumerate(amounts));
}

std::string DescribeExclusion(const core::Exclusion& exclusion, bool if_empty) {
  const bool one = exclusion.nodes == 1;
  const char* has = one ? "has" : "have";
  const char* lacks = one ? "lacks" : "lack";
  const std::string& detail = exclusion.detail;
  switch (exclusion.rule) {
    case NodeRule::kBarred: return fmt::format("{} {}", one ? "is" : "are", detail);
    case NodeRule::kUnschedulable: return one ? "takes no new work" : "take no new work";
    case NodeRule::kExcluded: return one ? "is excluded by the job" : "are excluded by the job";
    case NodeRule::kQueueSelector: return fmt::format("{} the queue's label {}", lacks, detail);
    case NodeRule::kSelector: return fmt::format("{} the label {}", lacks, detail);
    case NodeRule::kTaint: return fmt::format("{} the taint {}", has, detail);
    case NodeRule::kTopologyLabel: return fmt::format("{} in no {}", one ? "is" : "are", detail);
    case NodeRule::kGpuType: return fmt::format("{} no such GPU", has);
    case NodeRule::kConstraint:
    case NodeRule::kTogether:
    case NodeRule::kApart:
    case NodeRule::kSpread: return fmt::format("{} ruled out by {}", one ? "is" : "are", detail);
    case NodeRule::kAttachment: return fmt::format("can attach no more volumes ({})", detail);
    case NodeRule::kResource: break;
  }
  if (detail == kPods) return one ? "is at its pod limit" : "are at their pod limit";
  const char* free = if_empty ? "" : " free";
  if (exclusion.most <= 0) return fmt::format("{} no {}{}", has, Noun(detail), free);
  return fmt::format("{} {} {}{}", has, one ? "only" : "at most", Amount(detail, exclusion.most),
                     free);
}

// " Of 20 nodes, 9 have at most 4 GPUs free and 1 takes no new work."
std::string DescribeExclusions(const core::FitFacts& fit, bool if_empty) {
  if (fit.exclusions.empty()) return "";
  if (fit.nodes == 1) {
    return fmt::format(" The only node {}.", DescribeExclusion(fit.exclusions[0], if_empty));
  }
  std::vector<std::string> parts;
  parts.reserve(fit.exclusions.size());
  for (const core::Exclusion& exclusion : fit.exclusions) {
    parts.push_back(fmt::format("{} {}", exclusion.nodes, DescribeExclusion(exclusion, if_empty)));
  }
  return fmt::format(" Of {} nodes, {}.", fit.nodes, Enumerate(parts));
}

bool FitsRoleByRole(const core::FitFacts& fit) { return fit.replicas_fitting >= fit.replicas; }

std::string DescribeShortfall(const core::FitFacts& fit, Cause cause) {
  const bool if_empty = cause == Cause::kNeverFits;

  if (!fit.level.empty() && !fit.best_domain.empty() && fit.best_domain_replicas < fit.replicas) {
    return fmt::format(", in one {0}; the best {0} ({1}) has room for {2}{3}.", fit.level,
                       fit.best_domain, fit.best_domain_replicas, if_empty ? " when empty" : "");
  }
  if (fit.split) {
    return fmt::format(", all in one cluster or one pool of machines; the best has room for {}{}.",
                       fit.replicas_fitting, if_empty ? " when empty" : "");
  }
  if (FitsRoleByRole(fit)) return "; each role fits by itself, but not all together.";
  if (cause == Cause::kFragmentation) {
    return fmt::format("; with {} free but scattered, there is room for {}.",
                       Amount(fit.resource, fit.free),
                       fit.replicas == 1 ? "it on no node" : std::to_string(fit.replicas_fitting));
  }
  if (fit.replicas_fitting == 0) return ".";
  std::string text = fmt::format("; {}there is room for {}",
                                 if_empty ? "with nothing running " : "", fit.replicas_fitting);
  if (fit.needed > fit.free) {
    text += fmt::format(" ({} needed in all, {} {})", Amount(fit.resource, fit.needed),
                        Number(fit.resource, fit.free), if_empty ? "present" : "free");
  }
  return text + ".";
}

std::string DescribeFit(const JobRecord& job, const core::Obstacle& obstacle) {
  const core::FitFacts& fit = obstacle.fit;
  if (fit.nodes == 0) return Needs(job, fit.role) + ", and there are no nodes.";
  return Needs(job, fit.role) + DescribeShortfall(fit, obstacle.cause) +
         DescribeExclusions(fit, obstacle.cause == Cause::kNeverFits);
}

std::string DescribeLimit(const JobRecord& job, const core::Obstacle& obstacle) {
  const core::QuotaFacts& quota = obstacle.quota;
  const std::string holder =
      obstacle.cause == Cause::kUserLimit
          ? fmt::format("{} in queue {}", job.definition.owner(), quota.queue)
          : "queue " + quota.queue;
  return fmt::format("It needs {}, and {} is limited to {}{}.",
                     Amount(quota.resource, quota.needed, quota.gpu_type), holder,
                     Number(quota.resource, quota.allowed),
                     obstacle.permanent
                         ? ""
                         : fmt::format(", with {} in use", Number(quota.resource, quota.used)));
}

std::string DescribeUnknown(const core::Obstacle& obstacle, std::string_view what) {
  const std::string known =
      obstacle.known.empty() ? "" : fmt::format("; there is only {}", Enumerate(obstacle.known));
  return fmt::format("No node has the {} \"{}\"{}.", what, obstacle.unknown, known);
}

std::string ExclusionCode(const core::Exclusion& exclusion) {
  switch (exclusion.rule) {
    case NodeRule::kBarred: return "pool";
    case NodeRule::kUnschedulable: return "unschedulable";
    case NodeRule::kExcluded: return "excluded";
    case NodeRule::kQueueSelector: return "queue_selector";
    case NodeRule::kSelector: return "node_selector";
    case NodeRule::kTaint: return "taint";
    case NodeRule::kTopologyLabel: return "topology";
    case NodeRule::kGpuType: return "gpu_type";
    case NodeRule::kConstraint: return "node_affinity";
    case NodeRule::kTogether: return "pod_affinity";
    case NodeRule::kApart: return "pod_conflict";
    case NodeRule::kSpread: return "topology_spread";
    case NodeRule::kAttachment: return "volume_limit";
    case NodeRule::kResource: break;
  }
  return "resource/" + (exclusion.detail == core::kGpu ? "gpus" : exclusion.detail);
}

// What keeps it off nodes that have room, because of other pods. Empty if nothing does.
std::string SummariseTie(const core::FitFacts& fit) {
  for (const core::Exclusion& exclusion : fit.exclusions) {
    if (exclusion.rule == NodeRule::kAttachment) return "no node can attach its volumes";
    if (exclusion.rule == NodeRule::kTogether || exclusion.rule == NodeRule::kApart ||
        exclusion.rule == NodeRule::kSpread) {
      return "held back by " + exclusion.detail;
    }
  }
  return "";
}

bool HasAttachments(const JobRecord& job) {
  return std::ranges::any_of(job.definition.workload().roles(),
                             [](const auto& role) { return !role.rules().attachments().empty(); });
}

}  // namespace

bool IsQuota(Cause cause) {
  return cause == Cause::kQueueLimit || cause == Cause::kUserLimit || cause == Cause::kGuaranteed;
}

const char* ReasonCode(Cause cause) {
  switch (cause) {
    case Cause::kNone: return "ready";
    case Cause::kUnknownLevel: return "unknown_topology";
    case Cause::kUnknownGpuType: return "unknown_gpu_type";
    case Cause::kNeverFits: return "never_fits";
    case Cause::kQueueLimit: return "queue_limit";
    case Cause::kUserLimit: return "user_limit";
    case Cause::kGuaranteed: return "guaranteed_to_others";
    case Cause::kResources: return "resources";
    case Cause::kFragmentation: return "fragmentation";
    case Cause::kTopology: return "topology";
    case Cause::kReserved: return "reservation";
    case Cause::kBehind: return "order";
    case Cause::kEvicting: return "evicting";
  }
  return "";
}

std::string SummariseObstacle(const core::Obstacle& obstacle) {
  const core::FitFacts& fit = obstacle.fit;
  const core::QuotaFacts& quota = obstacle.quota;
  switch (obstacle.cause) {
    case Cause::kNone: return "about to start";
    case Cause::kUnknownLevel: return "no node has the level " + obstacle.unknown;
    case Cause::kUnknownGpuType: return "no node has the GPU type " + obstacle.unknown;
    case Cause::kNeverFits: return "the present nodes cannot hold it";
    case Cause::kQueueLimit:
      return fmt::format("limit of {} for queue {}",
                         Amount(quota.resource, quota.allowed, quota.gpu_type), quota.queue);
    case Cause::kUserLimit:
      return fmt::format("limit of {} per user",
                         Amount(quota.resource, quota.allowed, quota.gpu_type));
    case Cause::kGuaranteed: return "the room is guaranteed to other queues";
    case Cause::kResources:
      if (std::string tie = SummariseTie(fit); !tie.empty()) return tie;
      if (fit.needed <= fit.free) return "waits for room";
      return fmt::format("needs {}, {} free", Amount(fit.resource, fit.needed),
                         Number(fit.resource, fit.free));
    case Cause::kFragmentation:
      return fit.split ? "no one cluster or pool has room" : "the free room is scattered";
    case Cause::kTopology: return fmt::format("no {} has room", fit.level);
    case Cause::kReserved: return "the room is reserved for " + NameIfSeen(obstacle.other_job);
    case Cause::kBehind: return "behind " + NameIfSeen(obstacle.other_job);
    case Cause::kEvicting: return "evicted jobs are stopping";
  }
  return "";
}

std::string DescribeObstacle(const JobRecord& job, const core::Obstacle& obstacle) {
  const core::QuotaFacts& quota = obstacle.quota;
  switch (obstacle.cause) {
    case Cause::kNone: return "It is about to start.";
    case Cause::kUnknownLevel: return DescribeUnknown(obstacle, "topology level");
    case Cause::kUnknownGpuType: return DescribeUnknown(obstacle, "GPU type");
    case Cause::kNeverFits:
    case Cause::kResources:
    case Cause::kFragmentation:
    case Cause::kTopology: return DescribeFit(job, obstacle);
    case Cause::kQueueLimit:
    case Cause::kUserLimit: return DescribeLimit(job, obstacle);
    case Cause::kGuaranteed:
      return fmt::format(
          "It needs {}, and queue {} can have {}{} without borrowing. The rest is in use or "
          "guaranteed to other queues, which lend only to preemptible jobs.",
          Amount(quota.resource, quota.needed, quota.gpu_type), quota.queue,
          Number(quota.resource, quota.allowed), obstacle.permanent ? "" : " more");
    case Cause::kReserved:
      return fmt::format("It fits now, but would delay {}, which has reserved the room.",
                         NameIfSeen(obstacle.other_job));
    case Cause::kBehind:
      return fmt::format("It fits now, but under the policy fcfs it cannot pass {}.",
                         NameIfSeen(obstacle.other_job));
    case Cause::kEvicting: return "Jobs were evicted for it, and are still stopping.";
  }
  return "";
}

std::string DescribeCause(const JobRecord& job, const core::Obstacle& obstacle) {
  switch (obstacle.cause) {
    case Cause::kQueueLimit:
    case Cause::kUserLimit:
    case Cause::kGuaranteed: return fmt::format("Held by quota: {}.", SummariseObstacle(obstacle));
    case Cause::kResources:
    case Cause::kFragmentation:
    case Cause::kTopology:
      if (const std::string tie = SummariseTie(obstacle.fit); !tie.empty()) {
        return fmt::format("Kept off the nodes that have room: {}.", tie);
      }
      if (obstacle.cause != Cause::kTopology && FitsRoleByRole(obstacle.fit)) {
        return fmt::format(
            "Its pods fit one by one, but the nodes lack the room{} for all of them.",
            HasAttachments(job) ? " or the volume attachments" : "");
      }
      return Needs(job, obstacle.fit.role) +
             ", and the nodes that it may use have no room for that.";
    case Cause::kReserved:
    case Cause::kBehind: return "The free room is kept for work that is ahead of it.";
    default: return DescribeObstacle(job, obstacle);
  }
}

std::string IdentifyCause(const core::Obstacle& obstacle) {
  return fmt::format("{} {} {}", ReasonCode(obstacle.cause), SummariseTie(obstacle.fit),
                     FitsRoleByRole(obstacle.fit));
}

std::string DescribeGrowth(const PoolRules& pool) {
  std::vector<std::string> amounts;
  if (pool.machine_gpus > 0) {
    amounts.push_back(Amount(core::kGpu, pool.machine_gpus * kMilli, pool.gpu_type));
  }
  for (const auto& [resource, amount] : pool.machine) amounts.push_back(Amount(resource, amount));
  return fmt::format("Pool {} can grow to {}{} with {}.", pool.name,
                     Count(pool.max_machines, MachineNoun(pool.provider)),
                     pool.max_machines == 1 ? "" : ", each", Enumerate(amounts));
}

std::map<std::string, uint32_t> CountExclusions(const core::FitFacts& fit) {
  std::map<std::string, uint32_t> counts;
  for (const core::Exclusion& exclusion : fit.exclusions) {
    counts[ExclusionCode(exclusion)] += exclusion.nodes;
  }
  return counts;
}

}  // namespace berth::control
