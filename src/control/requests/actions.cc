#include "control/requests/actions.h"

#include <utility>

#include "base/text.h"
#include "base/then.h"
#include "control/requests/visibility.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

Result<> CheckMayAct(const Principal& caller, JobId id, const std::string& owner,
                     const std::string& queue) {
  if (caller.MayActFor(owner, queue)) return {};
  if (!caller.Sees(queue)) return NoSuchJobFor(caller, id, 0);
  if (caller.name == owner) {
    return Fail(ErrorCode::kDenied, "{} only views queue {}: ask an operator for the role user",
                owner, queue);
  }
  return Fail(ErrorCode::kDenied, "job {} is {}'s: only they and operators may act on it", id,
              owner);
}

Result<> CheckMayAct(const Principal& caller, const JobRecord& job) {
  return CheckMayAct(caller, job.id, job.definition.owner(), job.definition.spec().queue());
}

std::string DescribeIndices(const v1::JobIndicesRequest& request) {
  return request.index().empty() ? "" : "index " + request.index();
}

std::string DescribeUpdate(const v1::UpdateJobRequest& request) {
  std::vector<std::string> changes;
  if (request.has_priority()) changes.push_back(fmt::format("priority {}", request.priority()));
  if (request.has_time()) changes.push_back("time " + request.time());
  if (request.has_queue()) changes.push_back("queue " + request.queue());
  return Join(changes, ", ");
}

// How many more would wait. The indices are those of an array.
uint64_t CountRequeued(const JobRecord& job, const Indices& indices) {
  if (!job.is_array()) return 1;
  return schema::CountOf(schema::Difference(indices, WaitingOf(job.status.array())));
}

std::unexpected<Error> WrongState(const JobRecord& job, std::string_view rule) {
  return Fail(ErrorCode::kRefused, "job {} is {}, and {}", job.Name(),
              v1::Job::State_Name(job.state()), rule);
}

}  // namespace

Actions::Actions(Loop& loop, Controller& controller, const Admission& admission, Queries& queries)
    : loop_(loop),
      controller_(controller),
      jobs_(controller.jobs()),
      admission_(admission),
      queries_(queries) {}

void Actions::Cancel(const Principal& caller, const v1::JobIndicesRequest& request,
                     const Callback<v1::Job>& done) {
  const auto cancel = [&](JobRecord& job) -> Result<> {
    const std::string message = "cancelled by " + caller.name;
    if (job.is_array() || !request.index().empty())
      return CancelArray(job, request.index(), message);
    CancelJob(job, message);
    return {};
  };
  Act(caller, {.method = "CancelJob", .detail = DescribeIndices(request), .job = request.id()},
      IfEnded::kAccept, cancel, done);
}

void Actions::Requeue(const Principal& caller, const v1::JobIndicesRequest& request,
                      const Callback<v1::Job>& done) {
  const auto requeue = [&](JobRecord& job) -> Result<> {
    BERTH_ASSIGN(const Indices indices, ChooseForRequeue(caller, job, request.index()));
    BERTH_TRY(admission_.CheckRoomToWait(job.definition.owner(), CountRequeued(job, indices)));
    return RequeueJob(job, indices, "requeued by " + caller.name);
  };
  if (jobs_.Find(request.id()) != nullptr) {
    return Act(caller,
               {.method = "RequeueJob", .detail = DescribeIndices(request), .job = request.id()},
               IfEnded::kAccept, requeue, done);
  }
  // Two readers could each revive the job, the second with a record that is out of date.
  if (!reviving_.insert(request.id()).second) {
    return jobs_.journal().WhenDurable(
        [this, caller, request, done] { Requeue(caller, request, done); });
  }
  jobs_.journal().WhenDurable([this, caller, request, done] {
    queries_.ReadJob(caller, request.id(), [this, caller, request, done](Result<JobRecord> job) {
      reviving_.erase(request.id());
      if (!job) return done(std::unexpected(job.error()));
      RequeueEnded(caller, request, *std::move(job), done);
    });
  });
}

void Actions::Hold(const Principal& caller, const v1::JobRequest& request,
                   const Callback<v1::Job>& done) {
  ActOnIndex(
      caller, "HoldJob", request, [&](JobRecord& job) { return HoldJob(job, caller.name); }, done);
}

void Actions::Release(const Principal& caller, const v1::JobRequest& request,
                      const Callback<v1::Job>& done) {
  ActOnIndex(
      caller, "ReleaseJob", request, [&](JobRecord& job) { return ReleaseJob(job, caller.name); },
      done);
}

void Actions::Update(const Principal& caller, const v1::UpdateJobRequest& request,
                     const Callback<v1::Job>& done) {
  const auto update = [&](JobRecord& job) -> Result<> {
    if (job.is_task() && request.has_queue()) {
      return Refuse("queue", "a task stays in its array's queue: move job {} instead",
                    job.definition.task().array());
    }
    return UpdateJob(caller, job, request);
  };
  Act(caller, {.method = "UpdateJob", .detail = DescribeUpdate(request), .job = request.id()},
      IfEnded::kRefuse, update, done);
}

void Actions::Act(const Principal& caller, Deed deed, IfEnded if_ended, const Action& action,
                  const Callback<v1::Job>& done) {
  const JobId id = deed.job;
  JobRecord* job = jobs_.Find(id);
  if (job != nullptr) {
    deed = Deed::On(*job, deed.method, deed.detail);
    Result<> acted = CheckMayAct(caller, *job);
    if (acted) acted = action(*job);
    if (!acted) return done(std::unexpected(acted.error()));
    Record(caller, deed);
    return AnswerWithJob(caller, id, done);
  }
  AnswerWithJob(caller, id, Then(done, [caller, if_ended, done](v1::Job view) {
                  const Result<> allowed =
                      CheckMayAct(caller, view.id(), view.owner(), view.queue());
                  if (!allowed) return done(std::unexpected(allowed.error()));
                  if (if_ended == IfEnded::kAccept) return done(std::move(view));
                  done(Fail(ErrorCode::kRefused, "job {} has already ended ({})", view.id(),
                            v1::Job::State_Name(view.state())));
                }));
}

void Actions::ActOnIndex(const Principal& caller, const char* method, const v1::JobRequest& request,
                         const Action& action, const Callback<v1::Job>& done) {
  JobId id = request.id();
  // Whatever keeps the caller from the array is said of the array.
  if (const JobRecord* array = jobs_.Find(id);
      request.has_index() && array != nullptr && CheckMayAct(caller, *array)) {
    id = controller_.arrays().FindTask(id, request.index());
    if (id == 0) {
      return done(Fail(ErrorCode::kRefused,
                       "job {} has no index {} in line now: act on the whole job", request.id(),
                       request.index()));
    }
  }
  Act(caller, {.method = method, .job = id}, IfEnded::kRefuse, action, done);
}

void Actions::Record(const Principal& caller, const Deed& deed) {
  Audit(jobs_.journal(), caller, deed, loop_.Now());
}

void Actions::AnswerWithJob(const Principal& caller, JobId id, const Callback<v1::Job>& done) {
  jobs_.journal().WhenDurable([this, caller, id, done] { queries_.GetJob(caller, id, done); });
}

Result<> Actions::ForTasks(JobId array, const Indices& indices, const Action& action) {
  // They are chosen first, since `indices` may be the array's own, and change as they do.
  std::map<uint32_t, JobId> tasks = controller_.arrays().TasksOf(array);
  std::erase_if(tasks, [&indices](const auto& task) { return !schema::Has(indices, task.first); });
  for (const auto& [index, task] : tasks) BERTH_TRY(action(*jobs_.Find(task)));
  return {};
}

void Actions::CancelJob(JobRecord& job, const std::string& message) {
  controller_.RequestPass();
  if (job.active()) return controller_.attempts().Stop(job, reasons::kCancelled, message);
  controller_.EndWaiting(job, message);
  if (job.definition.has_workload()) controller_.verdicts().SendCancelled(job);
}

Result<> Actions::CancelArray(JobRecord& array, const std::string& indices,
                              const std::string& message) {
  BERTH_ASSIGN(const Indices chosen,
               indices.empty() ? AllOf(array.status.array()) : ChooseIndices(array, indices));
  if (indices.empty() && array.state() != v1::Job::stopping) {
    jobs_.Move(array, v1::Job::stopping, reasons::kCancelled, message);
  }
  controller_.arrays().CancelUnmade(array, chosen);
  controller_.prerequisites().ReviewTasks(array);
  controller_.arrays().EndIfDone(array);
  return ForTasks(array.id, chosen, [&](JobRecord& task) -> Result<> {
    CancelJob(task, message);
    return {};
  });
}

Result<Indices> Actions::ChooseForRequeue(const Principal& caller, const JobRecord& job,
                                          const std::string& indices) const {
  if (job.definition.has_workload()) {
    return Fail(ErrorCode::kRefused, "job {} stands for pods in namespace {}: make those anew",
                job.id, job.definition.workload().namespace_());
  }
  BERTH_TRY(admission_.Readmit(job, caller));
  if (!indices.empty()) return ChooseIndices(job, indices);
  if (!job.is_array()) {
    if (job.active() || schema::HasEnded(job.state())) return {};
    return WrongState(job, "so it waits already");
  }
  Indices chosen = schema::Union(job.status.array().failed(), job.status.array().cancelled());
  // These are cancelled too, and only slow to stop.
  if (job.state() == v1::Job::stopping)
    chosen = schema::Union(chosen, job.status.array().running());
  if (!chosen.empty()) return chosen;
  return Fail(ErrorCode::kRefused,
              "no index of array {} has failed or was cancelled: name those to run again", job.id);
}

Result<> Actions::RequeueJob(JobRecord& job, const Indices& indices, const std::string& message) {
  if (job.active()) {
    controller_.attempts().Stop(job, reasons::kRequeued, message);
    return {};
  }
  if (job.is_array()) {
    controller_.arrays().RequeueEnded(job, indices);
    BERTH_TRY(ForTasks(job.id, schema::Intersection(indices, job.status.array().running()),
                       [&](JobRecord& task) { return RequeueJob(task, {}, message); }));
    if (job.state() != v1::Job::stopping && !schema::HasEnded(job.state())) return {};
  }
  controller_.Requeue(job, message);
  return {};
}

void Actions::RequeueEnded(const Principal& caller, const v1::JobIndicesRequest& request,
                           JobRecord job, const Callback<v1::Job>& done) {
  if (job.is_task() && request.index().empty()) {
    v1::JobIndicesRequest through_array;
    through_array.set_id(job.definition.task().array());
    through_array.set_index(std::to_string(job.definition.task().index()));
    return Requeue(caller, through_array, done);
  }
  // It was submitted only after the request came.
  if (!schema::HasEnded(job.state()) || jobs_.Find(job.id) != nullptr) {
    return Requeue(caller, request, done);
  }
  if (const Result<> allowed = CheckMayAct(caller, job); !allowed) {
    return done(std::unexpected(allowed.error()));
  }
  const Result<Indices> indices = ChooseForRequeue(caller, job, request.index());
  if (!indices) return done(std::unexpected(indices.error()));
  const Result<> has_room =
      admission_.CheckRoomToWait(job.definition.owner(), CountRequeued(job, *indices));
  if (!has_room) return done(std::unexpected(has_room.error()));
  const Deed deed = Deed::On(job, "RequeueJob", DescribeIndices(request));
  const Result<> requeued =
      RequeueJob(jobs_.Revive(std::move(job)), *indices, "requeued by " + caller.name);
  if (!requeued) return done(std::unexpected(requeued.error()));
  Record(caller, deed);
  AnswerWithJob(caller, request.id(), done);
}

Result<> Actions::HoldJob(JobRecord& job, const std::string& by) {
  if (job.active() || job.state() == v1::Job::stopping) {
    return WrongState(job, "only a job that waits can be held");
  }
  if (job.state() == v1::Job::held) return {};
  controller_.Dequeue(job.id);
  jobs_.Move(job, v1::Job::held, reasons::kHeld, "held by " + by);
  return ForTasks(job.id, job.status.array().waiting(),
                  [&](JobRecord& task) { return HoldJob(task, by); });
}

Result<> Actions::ReleaseJob(JobRecord& job, const std::string& by) {
  if (job.active()) return WrongState(job, "so it is not held");
  BERTH_TRY(ForTasks(job.id, job.status.array().waiting(),
                     [&](JobRecord& task) { return ReleaseJob(task, by); }));
  if (job.state() != v1::Job::held) return {};
  jobs_.Move(job, v1::Job::queued, reasons::kReleased, "released by " + by);
  controller_.Enqueue(job);
  return {};
}

// Of an array, the tasks that run stay as they are.
Result<> Actions::UpdateJob(const Principal& caller, JobRecord& job,
                            const v1::UpdateJobRequest& request) {
  BERTH_ASSIGN(internal::JobDefinition changed, admission_.Amend(caller, job, request));
  const bool retimed = changed.time_limit_micros() != job.definition.time_limit_micros();
  const bool moves = changed.spec().queue() != job.definition.spec().queue();
  if (job.state() == v1::Job::stopping) return WrongState(job, "can no longer be changed");
  if (moves && job.active()) return WrongState(job, "only a job that waits can change queue");
  core::Scheduler& scheduler = controller_.scheduler();
  if (retimed) {
    const Duration limit(changed.time_limit_micros());
    if (const auto delayed = scheduler.SetLimit(job.id, limit, loop_.Now())) {
      std::vector<JobId> delayed_jobs = {*delayed};
      HideUnseen(caller, jobs_, delayed_jobs);
      return Refuse("time",
                    "a limit of {} would delay {}, which has reserved this job's room: ask "
                    "for less",
                    FormatDuration(limit), NameIfSeen(delayed_jobs[0]));
    }
  }
  if (changed.spec().priority() != job.definition.spec().priority()) {
    scheduler.SetPriority(job.id, changed.spec().priority());
  }
  controller_.RequestPass();
  job.definition = std::move(changed);
  // That was the size of its pods under the old queue's template.
  if (moves) job.status.clear_admitted();
  jobs_.SaveDefinition(job);
  if (retimed && job.active()) controller_.attempts().OnTimeLimitChanged(job);
  if (moves) controller_.Replan(job);
  return ForTasks(job.id, job.status.array().waiting(),
                  [&](JobRecord& task) { return UpdateJob(caller, task, request); });
}

}  // namespace berth::control
