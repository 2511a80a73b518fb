#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/loop.h"
#include "control/job_record.h"

namespace berth::control {

class Controller;

// Keeps a job for each workload: pods that someone else made. The backend is their source of truth,
// and the job follows whatever it reports.
class Workloads {
 public:
  Workloads(Loop& loop, Controller& controller);

  // For each unfinished job of a workload that was stored, before the backend reports any.
  void Restore(const JobRecord& job);

  // One that is being evicted, and is reported as protected, runs on.
  void OnWorkload(const internal::Workload& workload);
  void OnGone(const std::string& key);
  // Stored jobs that wait for workloads which the backend has not reported by now are ended.
  void OnAllReported();
  // The job has ended, or its attempt was withdrawn.
  void OnReleased(const JobRecord& job);
  // Judges the waiting workloads by the queues as they now are.
  void OnRulesChanged();

 private:
  void Add(const internal::Workload& workload);
  void Redefine(JobRecord& job, const internal::Workload& workload);
  void Settle(JobRecord& job);
  void ReviseRunning(JobRecord& job, const internal::Workload& workload);
  void CallOffEviction(JobRecord& job);
  void EndWaiting(JobId id);

  Loop& loop_;
  Controller& controller_;
  std::unordered_map<std::string, JobId> jobs_;
  std::unordered_set<JobId> unreported_;
  // Other pods under the key of a job that is still active.
  std::map<std::string, internal::Workload> successors_;
};

}  // namespace berth::control
