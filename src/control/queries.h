#pragma once

#include "control/controller.h"
#include "control/principal.h"

namespace berth::control {

// Answers questions. Jobs are read from the store, so nothing is reported that a crash could take
// back; the core adds why they wait.
class Queries {
 public:
  Queries(Loop& loop, Store& store, Controller& controller);

  void ReadJob(JobId id, const Callback<JobRecord>& done);
  void GetJob(const Principal& caller, JobId id, const Callback<v1::Job>& done);
  // The whole of a job that has been read.
  void Present(const Principal& caller, const JobRecord& job, const Callback<v1::Job>& done);
  void ListJobs(const Principal& caller, const v1::ListJobsRequest& request,
                const Callback<v1::ListJobsResponse>& done);
  void ExplainJob(JobId id, const Callback<v1::Explanation>& done);
  void ListNodes(const v1::ListNodesRequest& request, const Callback<v1::ListNodesResponse>& done);
  void GetUsage(const v1::GetUsageRequest& request, const Callback<v1::GetUsageResponse>& done);

 private:
  std::optional<core::Explanation> FactsOf(JobId id, core::Detail detail);
  void AddWait(v1::Job& job);
  v1::Explanation Explain(const JobRecord& job);

  Loop& loop_;
  Store& store_;
  Controller& controller_;
};

}  // namespace berth::control
