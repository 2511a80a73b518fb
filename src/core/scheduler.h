#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "core/explanation.h"
#include "core/node.h"
#include "core/plan.h"
#include "core/policy.h"
#include "core/request.h"
#include "core/views.h"

namespace berth::core {

struct SavedReservation;

// Whether a type that a user wrote names this product; see Role::gpu_types.
bool GpuTypeMatches(std::string_view type, std::string_view product);

// A replica of a job that already runs.
struct AdoptedReplica {
  // With no devices, or devices that the node lacks, the core picks some.
  Placement placement;
  bool ended = false;
};

enum class RunEnd {
  kNatural,   // it succeeded, failed or reached its limit, so it predicts later runs
  kCutShort,  // it was cancelled, evicted or withdrawn, and says nothing about run times
};

enum class Detail {
  kBrief,  // without Explanation::remedies: for lists of jobs
  kFull,
};

// Decides where and when gangs run. It does no I/O and reads no clock, and the same calls always
// give the same plans. Time must not run backwards; where it does, it is taken to stand still.
//
// Changes only record facts: call Pass after a batch of them. A job is waiting from Enqueue until
// a plan starts it, and running from then, or from Adopt, until Finish. Unless a comment says
// otherwise, a call that names an unknown job, node or occupant does nothing.
//
// Not thread-safe, even for the calls that only ask: they fill caches, but never change a plan.
class Scheduler {
 public:
  Scheduler();
  Scheduler(Scheduler&&) noexcept;
  Scheduler& operator=(Scheduler&&) noexcept;
  ~Scheduler();

  // Refuses a policy that contradicts itself, blaming a field such as "queues[2].parent".
  static Result<> Validate(const Policy& policy);
  // May be called at any time. A policy that Validate refuses changes nothing.
  Result<> Configure(const Policy& policy);

  // Adds a node, or replaces the one of that name. Jobs and occupants may name a node before it
  // is put and after it is removed, and count against it whenever it is there.
  void PutNode(const Node& node);
  void RemoveNode(std::string_view name);
  void PutOccupant(const Occupant& occupant);
  void RemoveOccupant(std::string_view key);
  // Replaces them all. Nothing is placed on them, but guarantees can be met from them, which leaves
  // more of the present nodes open to all.
  void SetNodesToCome(std::span<const NodesToCome> nodes);

  // The id must be neither waiting nor running. A job that can never fit waits, and blocks nobody.
  void Enqueue(const Request& request);
  // Removes a waiting job.
  void Remove(JobId job);
  // Records a job as running since `started`, whether or not it fits. It takes one entry for each
  // replica, and the hosts that its Start had. The id may be waiting, but not running: to change a
  // running job's amounts or marks, Finish it as cut short and adopt it again, and repeat any
  // MarkStopping or SetProtected.
  void Adopt(const Request& request, std::span<const AdoptedReplica> replicas, Time started,
             Time now, std::span<const JobId> hosts = {});
  // Frees the room of one replica that has ended. Repeating it does nothing.
  void Release(JobId job, int replica, Time now);
  // The running job will end shortly: it is no longer a victim, and plans may count on its room.
  void MarkStopping(JobId job);
  // Frees what a running job still holds, and forgets the job.
  void Finish(JobId job, RunEnd end, Time now);

  // These apply to waiting and running jobs alike.
  void SetPriority(JobId job, int32_t priority);
  // A protected job is not evicted, and nor is the rest of its gang.
  void SetProtected(JobId job, bool is_protected);
  // Returns the job whose reservation a running job's longer limit would delay, and then changes
  // nothing.
  [[nodiscard]] std::optional<JobId> SetLimit(JobId job, std::optional<Duration> limit, Time now);

  Plan Pass(Time now);

  // What keeps the request from ever running on the present nodes and under its queue's limits,
  // if anything does. Nodes that are unschedulable for now count as present.
  std::optional<Obstacle> CheckFeasible(const Request& request);
  // Whether the present nodes would hold it if they were empty and schedulable, whatever its
  // quotas.
  bool CouldHold(const Request& request);
  // "cpu" and "memory" in proportion to the GPUs of one replica of `role`, on the nodes that could
  // hold it, less what endless occupants without GPUs take there. Where such nodes differ it is the
  // least, so that it excludes none. Nothing if there is no such node, or the role has no GPUs.
  std::optional<Amounts> ProportionalShare(const Role& role, std::string_view queue);
  // Nothing unless the job is waiting. Calls between two changes share most of their work.
  std::optional<Explanation> Explain(JobId job, Time now, Detail detail = Detail::kFull);
  // What the next pass would do with the request, which is not enqueued. Its id is ignored.
  DryRun Try(const Request& request, Time now);

  // Both are sorted by name.
  std::vector<NodeView> Nodes();
  std::vector<QueueView> Queues(Time now);
  std::optional<NodeView> FindNode(std::string_view name);
  // Every waiting job is in one. Only the `most` largest groups are told apart and diagnosed. It
  // takes time by the group, not by the job.
  std::vector<WaitingGroup> WaitingGroups(Time now, size_t most);
  // The first `most` waiting jobs that hold a reservation or could use a node like one of `nodes`.
  // Jobs that differ only in age and length come together, at most `most_alike` of them, in the
  // turn of the first. Those that have evicted others are left out. The requests have no names.
  std::vector<Request> Waiting(std::span<const Node> nodes, size_t most, size_t most_alike);
  // A copy on which to try things out. It has no waiting or stopping jobs, and no nodes to come.
  // Jobs that hold reservations reserve first again if they are enqueued.
  Scheduler Sketch(Time now);

  std::vector<DecayedUse> ExportUse(Time now);
  // Adds use that was exported at `exported`.
  void ImportUse(std::span<const DecayedUse> use, Time exported, Time now);
  // Imported after a restart, reservations take their places again in the first pass that has
  // nodes, and so keep their promised starts. Their jobs may be enqueued after the import.
  std::vector<SavedReservation> ExportReservations();
  void ImportReservations(std::vector<SavedReservation> reservations);
  // Learns from a run that ended naturally before a restart. Call it oldest first.
  void RecordRun(const Request& request, Duration run_time);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace berth::core
