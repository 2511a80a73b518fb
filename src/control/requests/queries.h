#pragma once

#include "control/controller.h"
#include "control/principal.h"

namespace berth::control {

// A job, or one index of an array.
struct JobKey {
  JobKey(JobId job) : id(job) {}  // NOLINT(*-explicit-*): most keys are only a number

  template <typename Request>
  static JobKey Of(const Request& request) {
    JobKey key(request.id());
    if (request.has_index()) key.index = request.index();
    return key;
  }

  auto operator<=>(const JobKey& other) const = default;

  JobId id;
  std::optional<uint32_t> index;
};

// Answers questions. Jobs are read from the store, so nothing is reported that a crash could take
// back; the core adds why they wait.
class Queries {
 public:
  Queries(Loop& loop, Store& store, Controller& controller);

  // The whole record, if the reader sees its queue.
  void ReadJob(const Principal& reader, JobKey key, const Callback<JobRecord>& done);
  void GetJob(const Principal& caller, JobKey key, const Callback<v1::Job>& done);
  // The whole of a job that has been read.
  void Present(const Principal& caller, const JobRecord& job, const Callback<v1::Job>& done);
  // Refuses jobs that a submission may not come after: they do not exist, as far as its caller
  // sees.
  void CheckAwaited(const Principal& caller, std::vector<JobKey> keys, const Callback<>& done);
  void ListJobs(const Principal& caller, const v1::ListJobsRequest& request,
                const Callback<v1::ListJobsResponse>& done);
  void ExplainJob(const Principal& caller, JobKey key, const Callback<v1::Explanation>& done);
  void ListNodes(const v1::ListNodesRequest& request, const Callback<v1::ListNodesResponse>& done);
  void ListBookings(const Principal& caller, const v1::ListBookingsRequest& request,
                    const Callback<v1::ListBookingsResponse>& done);
  void ListPools(const Callback<v1::ListPoolsResponse>& done);
  // Has only a name if the node is gone.
  v1::Node FindNode(const std::string& name);
  void GetUsage(const Principal& caller, const v1::GetUsageRequest& request,
                const Callback<v1::GetUsageResponse>& done);

 private:
  void ReadTask(const JobRecord& array, uint32_t index, const Callback<JobRecord>& done);
  std::optional<core::Explanation> FactsOf(const Principal& reader, const JobRecord& job,
                                           core::Detail detail);
  v1::Job WithWait(const Principal& reader, const JobRecord& job, v1::Job view);
  v1::Explanation Explain(const Principal& reader, const JobRecord& job);

  Loop& loop_;
  Store& store_;
  Controller& controller_;
};

}  // namespace berth::control
