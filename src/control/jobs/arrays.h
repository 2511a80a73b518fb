#pragma once

#include <map>
#include <set>
#include <vector>

#include "base/loop.h"
#include "control/jobs/array_status.h"

namespace berth::control {

class Controller;

// An array never enters the line itself. Its indices become tasks, which are ordinary jobs, a few
// at a time as their turn nears, and its record follows them.
class Arrays {
 public:
  Arrays(Loop& loop, Store& store, Controller& controller);

  void Restore(const JobRecord& task);
  // The array may have tasks made.
  void Offer(JobId array);
  void OnTaskMoved(const JobRecord& task);
  void BeforePass();
  void AfterPass();

  // Unfinished tasks, by index.
  std::map<uint32_t, JobId> TasksOf(JobId array) const;
  // 0 if there is no such task.
  JobId FindTask(JobId array, uint32_t index) const;
  JobId FirstWaitingTask(JobId array);

  // These leave unfinished tasks to the caller.
  void CancelUnmade(JobRecord& array, const Indices& indices);
  void RequeueEnded(JobRecord& array, const Indices& indices);
  void EndIfDone(JobRecord& array);

 private:
  uint32_t RoomForTasks(const JobRecord& array) const;
  void MakeTasks(JobRecord& array);
  void MakeTask(JobRecord& array, uint32_t index);
  void ReviveTask(JobId array, uint32_t index);
  void OnTaskRead(JobId array, uint32_t index, const Result<std::vector<JobRow>>& rows);

  Loop& loop_;
  Store& store_;
  Controller& controller_;
  std::map<JobId, std::map<uint32_t, JobId>> tasks_;
  std::set<JobId> offered_;
  std::set<JobId> changed_;
  // Arrays for which an ended task is being read back.
  std::map<JobId, Subscription> reading_;
};

}  // namespace berth::control
