#pragma once

#include <set>
#include <string>

#include "faults/agent_host.h"
#include "faults/scenario.h"
#include "faults/witness.h"

namespace berth::faults {

// The clients that ask for things: users, and the operator.
class Users {
 public:
  Users(Stage& stage, const Layout& layout, ServerHost& server, const Witness& witness)
      : stage_(stage), layout_(layout), server_(server), witness_(witness) {}

  // It is sent again under its key until it is accepted or refused.
  void Submit();
  // Cancels, holds, releases, requeues, updates or asks about some job, often several times.
  void Meddle();
  void Drain(const std::string& node);
  // It is sent again until it is acknowledged.
  void Remove(AgentHost& agent);

  // These undo whatever may keep jobs waiting for good.
  void ReleaseHeldJobs();
  void ResumeNodes();
  bool await_answers() const;

 private:
  void Send(size_t submission, const control::Principal& user,
            const v1::SubmitJobsRequest& request);
  void OnAnswer(size_t submission, const Result<std::vector<JobId>>& ids);
  void MeddleWith(JobId job);
  void Cancel(JobId job);
  void Requeue(JobId job);
  void Update(JobId job);
  void Ask(ServerHost::Method<v1::JobRequest, v1::Job> method, Kind kind, JobId job);
  Callback<v1::Job> Outcome(Kind kind, JobId job);
  void SendRemoval(AgentHost& agent, const std::string& name);

  Stage& stage_;
  const Layout& layout_;
  ServerHost& server_;
  const Witness& witness_;
  // Agents whose removal may have begun, and is not known to be durable.
  std::set<std::string> removing_;
};

}  // namespace berth::faults
