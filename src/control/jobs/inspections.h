#pragma once

#include <map>
#include <optional>
#include <string>

#include "control/backend.h"
#include "control/job_record.h"
#include "control/pools/venues.h"
#include "control/store.h"

namespace berth::control {

class Controller;

// Finds a cluster to check each job's images and pods, and passes its answer on to Prerequisites.
// Where none can be asked, the answer is a warning. A cluster that refuses a job never gets it, and
// fails it only if it could run nowhere else.
class Inspections {
 public:
  Inspections(Backend& backend, Controller& controller)
      : backend_(backend), controller_(controller) {}

  Result<> Restore(const StoredState& stored);

  // Whether some cluster could run it.
  bool IsNeeded(const JobRecord& job) const;
  // For a job that has ended, and is to run again: whether it may have had refusals.
  bool IsNeededAgain(const JobRecord& job) const;
  // For a job that is recorded as uninspected.
  void Ask(JobId id);
  void OnSitesChanged();
  void OnInspected(const internal::Inspected& inspected);
  // For a job that has ended.
  void Forget(JobId id);

  // Keeps the request off the clusters that have refused the job, or its array.
  void Confine(const Venues& venues, const JobRecord& job, core::Request& request) const;

 private:
  // By cluster. The empty name stands for the server's own.
  using Refusals = std::map<std::string, internal::Inspected>;

  const Refusals& RefusalsOf(JobId id) const;
  std::optional<std::string> ChooseCluster(const JobRecord& job) const;
  void OnRefusal(const JobRecord& job, const std::string& cluster, internal::Inspected refusal);
  void GiveUp(JobId id);
  void Conclude(internal::Inspected answer);

  Backend& backend_;
  Controller& controller_;
  // The cluster whose answer is awaited. Nothing while the sites are not known.
  std::map<JobId, std::optional<std::string>> asked_;
  // Each is also a stored setting.
  std::map<JobId, Refusals> refusals_;
};

}  // namespace berth::control
