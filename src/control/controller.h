#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "control/attempts/attempts.h"
#include "control/jobs/arrays.h"
#include "control/jobs/carryover.h"
#include "control/jobs/default_needs.h"
#include "control/jobs/inspections.h"
#include "control/jobs/prerequisites.h"
#include "control/jobs/retention.h"
#include "control/nodes/readiness.h"
#include "control/nodes/seats.h"
#include "control/pools/pools.h"
#include "control/pools/prospects.h"
#include "control/requests/sessions.h"
#include "control/requests/uploads.h"
#include "control/service.h"
#include "control/workloads/verdicts.h"
#include "control/workloads/workloads.h"

namespace berth::control {

// Keeps the core's view of nodes and of the queue current, runs a pass whenever that has changed,
// and carries out the plan.
class Controller {
 public:
  Controller(Loop& loop, Store& store, Backend& backend, const StoredState& stored,
             const ServiceOptions& options);

  // Connects the backend, and takes up the stored jobs where they were left.
  Result<> Recover(Store& store, const StoredState& stored, const v1::Config& config);
  Result<> Configure(const v1::Config& config);

  // Why no pass can run now. Empty if one can.
  std::string Problem() const;
  // Calls `done` once the backend has reported its nodes, or fails if that takes long.
  void WhenNodesKnown(Callback<> done) { readiness_.WhenReady(std::move(done)); }

  // The job as the core should place it.
  core::Request RequestFor(const JobRecord& job) const {
    return RequestUnder(sites_.venues(), job);
  }

  JobRecord& Submit(internal::JobDefinition definition);
  void RequestPass();

  // These are for jobs that are not active. A job that is held back stays out of the line, as does
  // a workload with a wait reason.
  void Enqueue(const JobRecord& job, Duration pause = Duration::zero());
  void Dequeue(JobId id);
  // For a job whose queue or templates have changed.
  void Replan(const JobRecord& job);
  // Puts a job that has ended back in line.
  void Requeue(JobRecord& job, const std::string& message);
  void End(JobRecord& job, const Outcome& outcome);
  // As cancelled.
  void EndWaiting(JobRecord& job, const std::string& message);

  Time now() const { return loop_.Now(); }
  bool nodes_known() const { return readiness_.ready(); }
  const Rules& rules() const { return rules_; }
  const Sites& sites() const { return sites_; }
  DefaultNeeds& default_needs() { return default_needs_; }
  Pools& pools() { return pools_; }
  Prospects& prospects() { return prospects_; }
  Prerequisites& prerequisites() { return prerequisites_; }
  Inspections& inspections() { return inspections_; }
  JobTable& jobs() { return jobs_; }
  Attempts& attempts() { return attempts_; }
  Verdicts& verdicts() { return verdicts_; }
  Arrays& arrays() { return arrays_; }
  Nodes& nodes() { return nodes_; }
  Sessions& sessions() { return sessions_; }
  Uploads& uploads() { return uploads_; }
  core::Scheduler& scheduler() { return scheduler_; }

 private:
  void OnEvent(const internal::Event& event);
  void OnHealth(const std::string& problem);
  void OnSite(const internal::Site& site);
  void OnSiteChanged(const std::string& agent);
  void ReplanForVenues();
  Result<> CheckDrops(const Rules& rules);
  void LogQuotaDoubts();
  core::Request RequestUnder(const Venues& venues, const JobRecord& job) const;

  void OnReleased(JobRecord& job, Duration pause);
  void OnMoved(const JobRecord& job);
  void Pass();
  void BeginSome();
  void Begin(const core::Start& start);

  Loop& loop_;
  Backend& backend_;
  Rules rules_;
  Sites sites_;
  Readiness readiness_;
  core::Scheduler scheduler_;
  JobTable jobs_;
  Nodes nodes_;
  Attempts attempts_;
  Arrays arrays_;
  Prerequisites prerequisites_;
  Inspections inspections_;
  Prospects prospects_;
  Pools pools_;
  DefaultNeeds default_needs_;
  Sessions sessions_;
  Uploads uploads_;
  Retention retention_;
  Workloads workloads_;
  Verdicts verdicts_;
  Seats seats_;
  Carryover carryover_;
  ServiceOptions options_;

  // Set if the venues have changed: those by which the waiting jobs were confined.
  std::optional<Venues> outdated_venues_;
  // Queued jobs that a backend has asked to leave alone for a while.
  std::map<JobId, Subscription> paused_;
  bool pass_requested_ = false;
  // What is left of the last plan. The core counts these jobs as running, and plans nothing more
  // until they have begun.
  std::deque<core::Start> to_begin_;
  Subscription next_pass_;
};

}  // namespace berth::control
