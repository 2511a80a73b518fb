#pragma once

#include <map>
#include <string>
#include <vector>

#include "control/attempts.h"
#include "control/past_use.h"
#include "control/verdicts.h"
#include "control/workloads.h"

namespace berth::control {

// Keeps the core's view of nodes and of the queue current, runs a pass whenever that has changed,
// and carries out the plan.
class Controller {
 public:
  Controller(Loop& loop, Store& store, Backend& backend, const StoredState& stored,
             bool save_shares);

  // Connects the backend, and takes up the stored jobs where they were left.
  Result<> Recover(Store& store, const StoredState& stored, const v1::Config& config);
  Result<> Configure(const v1::Config& config);

  // Why no pass can run now. Empty if one can.
  std::string Problem() const;
  // Calls `done` once the backend has reported its nodes, or fails if that takes long.
  void WhenNodesKnown(Callback<> done);

  JobRecord& Submit(internal::JobDefinition definition);
  void Cancel(JobRecord& job, const std::string& by);
  Result<> Hold(JobRecord& job, const std::string& by);
  Result<> Release(JobRecord& job, const std::string& by);
  // `changed` differs from the job's definition in priority, time limit or queue.
  Result<> Update(JobRecord& job, internal::JobDefinition changed);

  // These are for jobs that are not active. A workload with a wait reason stays out of the line.
  void Enqueue(const JobRecord& job, Duration pause = Duration::zero());
  void Dequeue(JobId id);
  void EndWaiting(JobRecord& job, const std::string& message);

  const Rules& rules() const { return rules_; }
  JobTable& jobs() { return jobs_; }
  Attempts& attempts() { return attempts_; }
  Verdicts& verdicts() { return verdicts_; }
  core::Scheduler& scheduler() { return scheduler_; }

 private:
  void OnEvent(const internal::Event& event);
  void OnHealth(const std::string& problem);
  void AnswerThoseAwaitingNodes(const Result<>& answer);

  void OnReleased(const JobRecord& job, Duration pause);
  void RequestPass();
  void Pass();

  Loop& loop_;
  Backend& backend_;
  Rules rules_;
  core::Scheduler scheduler_;
  JobTable jobs_;
  Attempts attempts_;
  Workloads workloads_;
  Verdicts verdicts_;
  PastUse past_use_;
  bool save_shares_;

  std::string backend_problem_ = "the nodes are not known yet";
  bool nodes_known_ = false;
  std::vector<Callback<>> awaiting_nodes_;
  Subscription patience_for_nodes_;
  // Queued jobs that a backend has asked to leave alone for a while.
  std::map<JobId, Subscription> paused_;
  bool pass_requested_ = false;
  Subscription next_pass_;
};

}  // namespace berth::control
