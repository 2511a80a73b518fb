#pragma once

#include <map>

#include "control/attempts/alarms.h"
#include "control/attempts/output.h"
#include "control/attempts/siting.h"
#include "control/backend.h"
#include "control/jobs/job_table.h"
#include "control/nodes/nodes.h"
#include "control/rules.h"
#include "core/scheduler.h"

namespace berth::control {

// The gangs that hold room, from placement until their last replica has ended. Each step is
// recorded first, and the backend is told once it is durable.
class Attempts {
 public:
  // The job holds nothing any more. If it is `queued` again, it should wait out the pause.
  using OnReleased = std::function<void(JobRecord& job, Duration pause)>;

  Attempts(Loop& loop, JobTable& jobs, core::Scheduler& scheduler, Backend& backend,
           const Rules& rules, const Sites& sites, Nodes& nodes, OnReleased on_released);

  void Begin(JobRecord& job, const core::Start& start);
  // Takes over the attempt of an active job after a restart.
  void Resume(JobRecord& job);
  // Takes over a workload whose pods were found bound.
  void Adopt(JobRecord& job, Time started);
  // For an active job whose amounts, rules or time limit have changed, whatever that delays.
  void Recount(const JobRecord& job);
  // The first reason stands as the attempt's. A later cancellation or requeue decides what follows.
  void Stop(JobRecord& job, const std::string& reason, const std::string& message);
  void OnTimeLimitChanged(JobRecord& job);
  // These restart the submitted jobs that run on the node.
  void Vacate(const std::string& node, const std::string& message);
  void OnNodeLost(const std::string& node, const std::string& fault);

  // Events about an attempt that is over, or a replica that has ended, are repeats, and do nothing.
  void OnWaiting(const internal::Waiting& waiting);
  void OnStarted(const internal::Started& started);
  void OnReady(const internal::Ready& ready);
  void OnOutput(const internal::Output& output);
  void OnEnded(const internal::Ended& ended);
  void OnWithdrawn(const internal::Withdrawn& withdrawn);

  bool empty() const { return runs_.empty(); }
  // Ascending.
  std::vector<JobId> Ids() const;
  // How long a job may keep its room once its time is up, or it is evicted.
  Duration LongestStop() const;
  // Adds what the replicas that have not ended have held so far.
  void MeterRunning(std::vector<UsageRow>& rows);

 private:
  struct Run {
    // Tells apart two tries of one attempt, the first of which was withdrawn.
    uint64_t serial = 0;
    int replicas_starting = 0;
    int replicas_left = 0;
    // Replicas that have yet to succeed for the job to.
    int successes_needed = 0;
    bool resumed = false;
    Watch watch;
    Subscription alarm;
  };
  using Action = void (Attempts::*)(const JobRecord&);

  void Record(JobRecord& job, const std::vector<core::Placement>& placements, Time started);
  void CountInCore(const JobRecord& job);
  void Track(const JobRecord& job, bool resumed);
  Time SeenSince(const JobRecord& job) const;
  std::optional<Alarm> NextAlarmOf(const JobRecord& job);
  void Arm(const JobRecord& job);
  void OnAlarm(JobRecord& job);
  void Warn(JobRecord& job);
  void StopAtStartTimeout(JobRecord& job);
  void StopAtTimeLimit(JobRecord& job);
  void CountStarted(JobRecord& job);
  void Conclude(JobRecord& job, Duration pause);

  JobRecord* FindAttempt(const internal::AttemptKey& key);
  // Calls `visit` for each submitted job that has a replica on the node, with the first such.
  void ForJobsOn(const std::string& node,
                 const std::function<void(JobRecord&, int replica)>& visit);
  JobRecord* FindReplica(const internal::AttemptKey& key, uint32_t replica);
  Time ReportedTime(const JobRecord& job, int64_t micros) const;

  // Does `action` once the changes so far are durable, unless the run is over by then.
  void WhenDurable(const JobRecord& job, Action action);
  void SendStart(const JobRecord& job);
  void SendStop(const JobRecord& job);
  void SendWarning(const JobRecord& job);

  Loop& loop_;
  JobTable& jobs_;
  core::Scheduler& scheduler_;
  Backend& backend_;
  const Rules& rules_;
  const Sites& sites_;
  Nodes& nodes_;
  OnReleased on_released_;
  OutputKeeper output_;
  std::map<JobId, Run> runs_;
  uint64_t last_serial_ = 0;
  MasterPorts ports_;
  bool victims_are_warned_ = false;
};

}  // namespace berth::control
