#pragma once

#include <set>

#include "faults/server_host.h"

namespace berth::faults {

const control::Principal& Operator();

// The client that only reads. It writes what it is told into the history.
class Witness {
 public:
  Witness(Stage& stage, ServerHost& server) : stage_(stage), server_(server) {}

  // From now on.
  void FollowEvents();
  // These two are as the events so far have it.
  JobId last_job() const { return last_job_; }
  const std::set<JobId>& held_jobs() const { return held_jobs_; }

  // Reads every job and all output. Faults must have stopped.
  void ReadAll(Task done);

 private:
  void OnEvents(std::vector<v1::Event> events);
  // 0 for the jobs that are not tasks.
  void ReadJobs(JobId array);
  void ReadLogs(JobId job);
  void OnReadOver();

  Stage& stage_;
  ServerHost& server_;
  uint64_t last_event_ = 0;
  JobId last_job_ = 0;
  std::set<JobId> held_jobs_;
  int reads_ = 0;
  Task on_all_read_;
};

}  // namespace berth::faults
