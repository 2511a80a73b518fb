#include "control/jobs/arrays.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "control/controller.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

using schema::CountOf;
using schema::Difference;
using schema::Intersection;
using schema::OneIndex;
using schema::Union;

// When a pass starts them all, more are made and another pass follows at once.
constexpr uint32_t kMostTasksWaiting = 16;

void MoveIndices(const Indices& indices, Indices* from, Indices* to) {
  *to = Union(*to, Intersection(*from, indices));
  *from = Difference(*from, indices);
}

Indices* SetFor(v1::Job::State state, internal::ArrayStatus& array) {
  switch (state) {
    case v1::Job::queued:
    case v1::Job::held: return array.mutable_waiting();
    case v1::Job::succeeded: return array.mutable_succeeded();
    case v1::Job::failed: return array.mutable_failed();
    case v1::Job::cancelled: return array.mutable_cancelled();
    default: return array.mutable_running();
  }
}

}  // namespace

Arrays::Arrays(Loop& loop, Store& store, Controller& controller)
    : loop_(loop), store_(store), controller_(controller) {}

void Arrays::Restore(const JobRecord& task) {
  tasks_[task.definition.task().array()][task.definition.task().index()] = task.id;
}

void Arrays::Offer(JobId array) {
  offered_.insert(array);
  changed_.insert(array);
  controller_.RequestPass();
}

void Arrays::OnTaskMoved(const JobRecord& task) {
  const uint32_t index = task.definition.task().index();
  JobRecord& array = *controller_.jobs().Find(task.definition.task().array());
  internal::ArrayStatus& status = *array.status.mutable_array();
  Indices* const to = SetFor(task.state(), status);
  if (schema::Has(*to, index)) return;
  for (Indices* from : {status.mutable_unmade(), status.mutable_again(), status.mutable_waiting(),
                        status.mutable_running()}) {
    if (from != to && schema::Has(*from, index)) MoveIndices(OneIndex(index), from, to);
  }
  if (task.state() == v1::Job::failed) status.set_exit_code(task.status.exit_code());
  controller_.jobs().SaveStatus(array);
  if (schema::HasEnded(task.state())) {
    tasks_[array.id].erase(index);
  } else {
    Restore(task);
  }
  Offer(array.id);
  EndIfDone(array);
}

void Arrays::BeforePass() {
  for (const JobId id : std::exchange(offered_, {})) {
    if (JobRecord* array = controller_.jobs().Find(id)) MakeTasks(*array);
    controller_.jobs().PackIfMany();
  }
}

// Only now, so that an array is not seen to wait between one task and the next.
void Arrays::AfterPass() {
  for (const JobId id : std::exchange(changed_, {})) {
    controller_.jobs().PackIfMany();
    JobRecord* array = controller_.jobs().Find(id);
    if (array == nullptr) continue;
    const bool runs = !array->status.array().running().empty();
    if (array->state() != (runs ? v1::Job::queued : v1::Job::running)) continue;
    controller_.jobs().Move(*array, runs ? v1::Job::running : v1::Job::queued,
                            runs ? reasons::kStarted : reasons::kArrayTurn,
                            SummariseArray(array->status.array()));
  }
}

std::map<uint32_t, JobId> Arrays::TasksOf(JobId array) const {
  const auto tasks = tasks_.find(array);
  return tasks == tasks_.end() ? std::map<uint32_t, JobId>() : tasks->second;
}

JobId Arrays::FindTask(JobId array, uint32_t index) const {
  const auto tasks = tasks_.find(array);
  return tasks == tasks_.end() || !tasks->second.contains(index) ? 0 : tasks->second.at(index);
}

JobId Arrays::FirstWaitingTask(JobId array) {
  const JobRecord* job = controller_.jobs().Find(array);
  if (job == nullptr || job->status.array().waiting().empty()) return 0;
  return FindTask(array, job->status.array().waiting(0));
}

void Arrays::CancelUnmade(JobRecord& array, const Indices& indices) {
  internal::ArrayStatus& status = *array.status.mutable_array();
  MoveIndices(indices, status.mutable_unmade(), status.mutable_cancelled());
  MoveIndices(indices, status.mutable_again(), status.mutable_cancelled());
  controller_.jobs().SaveStatus(array);
}

void Arrays::RequeueEnded(JobRecord& array, const Indices& indices) {
  internal::ArrayStatus& status = *array.status.mutable_array();
  for (Indices* from :
       {status.mutable_succeeded(), status.mutable_failed(), status.mutable_cancelled()}) {
    MoveIndices(indices, from, status.mutable_again());
  }
  controller_.jobs().SaveStatus(array);
  Offer(array.id);
}

void Arrays::EndIfDone(JobRecord& array) {
  const internal::ArrayStatus& status = array.status.array();
  if (!status.running().empty() || !status.waiting().empty() || !status.unmade().empty() ||
      !status.again().empty()) {
    return;
  }
  tasks_.erase(array.id);
  controller_.End(array, JudgeArray(array));
}

uint32_t Arrays::RoomForTasks(const JobRecord& array) const {
  if (array.held_back() || array.state() == v1::Job::held) return 0;
  const internal::ArrayStatus& status = array.status.array();
  const uint32_t waiting = CountOf(status.waiting());
  const uint32_t room = kMostTasksWaiting - std::min(waiting, kMostTasksWaiting);
  if (status.at_once() == 0) return room;
  return std::min(
      room, status.at_once() - std::min(waiting + CountOf(status.running()), status.at_once()));
}

void Arrays::MakeTasks(JobRecord& array) {
  const internal::ArrayStatus& status = array.status.array();
  uint32_t room = RoomForTasks(array);
  if (room > 0 && !status.again().empty()) return ReviveTask(array.id, status.again(0));
  for (; room > 0 && !status.unmade().empty(); --room) MakeTask(array, status.unmade(0));
}

void Arrays::MakeTask(JobRecord& array, uint32_t index) {
  JobRecord& task = controller_.jobs().Add(DefineTask(array, index, loop_.Now()));
  *task.status.mutable_admitted() = array.status.admitted();
  controller_.Enqueue(task);
}

void Arrays::ReviveTask(JobId array, uint32_t index) {
  if (!reading_.try_emplace(array).second) return;
  controller_.jobs().journal().WhenDurable([this, array, index] {
    store_.ReadJobs({.array = array, .index = index},
                    [this, array, index](const Result<std::vector<JobRow>>& rows) {
                      OnTaskRead(array, index, rows);
                    });
  });
}

void Arrays::OnTaskRead(JobId array_id, uint32_t index, const Result<std::vector<JobRow>>& rows) {
  const auto go_on = [this, array_id] {
    reading_.erase(array_id);
    Offer(array_id);
  };
  if (!rows) {
    LogWarning("cannot read index {} of array {}: {}", index, array_id, rows.error().message);
    reading_[array_id] = loop_.After(std::chrono::seconds(1), go_on);
    return;
  }
  go_on();
  JobRecord* array = controller_.jobs().Find(array_id);
  if (array == nullptr || !schema::Has(array->status.array().again(), index) ||
      RoomForTasks(*array) == 0) {
    return;
  }
  if (rows->empty()) return MakeTask(*array, index);
  Result<JobRecord> task = JobRecord::FromRow(rows->front());
  if (!task) {
    LogError("{}", task.error().message);
    return MakeTask(*array, index);
  }
  // The array may have been updated since.
  task->definition = DefineTask(*array, index, Time(Duration(task->definition.submit_micros())));
  controller_.Requeue(controller_.jobs().Revive(*std::move(task)), "requeued with its array");
}

}  // namespace berth::control
