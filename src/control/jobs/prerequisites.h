#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/loop.h"
#include "control/job_record.h"

namespace berth::control {

class Controller;

// Keeps a job out of line until it has been inspected and the jobs that it comes after have
// ended as it asked. It ends a job for which either can no longer happen.
//
// One owner's jobs leave their inspections in order: a later one that got into line first would
// take the room, or a reservation, and keep it.
class Prerequisites {
 public:
  Prerequisites(Loop& loop, Store& store, Controller& controller);

  // For a job that is held back. All other unfinished jobs must be in the table.
  void Watch(const JobRecord& job);
  void OnInspected(const internal::Inspected& inspected);
  void OnEnded(const JobRecord& job);
  // For an array some of whose indices may have ended without ever having had a job.
  void ReviewTasks(const JobRecord& array);

 private:
  // A job, or one index of an array.
  using Awaited = std::pair<JobId, std::optional<uint32_t>>;

  bool IsUnfinished(const Awaited& awaited);
  void ResolveSoon(const Awaited& awaited, v1::Job::State state);
  void PassInOrder(const std::string& owner);
  void Pass(JobRecord& job, const internal::Inspected& inspected);
  void LookUp(const Awaited& awaited);
  // `state` is unspecified for a job whose record is no longer kept.
  void Resolve(const Awaited& awaited, v1::Job::State state);
  void Resolve(JobRecord& job, const Awaited& awaited, v1::Job::State state);

  Loop& loop_;
  Store& store_;
  Controller& controller_;
  // By owner and job, with the answer once it has come.
  std::map<std::pair<std::string, JobId>, std::optional<internal::Inspected>> inspections_;
  // An awaited job, and one that waits for it.
  std::set<std::pair<Awaited, JobId>> waits_;
  std::map<Awaited, Subscription> lookups_;
};

}  // namespace berth::control
