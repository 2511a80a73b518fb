// The part of ClearmlBridge that takes the steps of course.h.

#include <utility>

#include "base/text.h"
#include "base/then.h"
#include "bridges/clearml/clearml_bridge.h"
#include "control/job_record.h"
#include "schema/job_rules.h"
#include "schema/timestamps.h"

namespace berth::bridges::clearml {
namespace {

using Phase = internal::ClearmlRun;

// Another worker that has popped a task changes it well within this many poll intervals.
constexpr int kDoubtPolls = 2;
// A job that failed for the config is made anew after this many.
constexpr int kRepairPolls = 12;

std::string DescribeEnd(const pull::Item& item, const v1::Job* job) {
  if (job == nullptr) return "the task cannot run: " + item.refusal();
  return fmt::format(
      "job {} {}: {}", job->id(),
      job->state() == v1::Job::cancelled ? "was cancelled" : v1::Job::State_Name(job->state()),
      job->message());
}

}  // namespace

void ClearmlBridge::Advance(const std::string& id, const Callback<>& done) {
  pull::Item& item = ledger().At(id);
  if (item.has_spec()) {
    return Submit(id, [this, &item, done](const Result<>& submitted) {
      // The config has changed since it was tried. It is still in its queue, and is offered again.
      if (!submitted && !IsPassing(submitted.error())) Conclude(item);
      if (submitted) rounds_.Wake();
      done(submitted);
    });
  }
  const TaskInfo* task = sight_.Find(id);
  // One reply that leaves it out is too little to stop a job for.
  if (!std::exchange(notes_[id].was_missing, task == nullptr) && task == nullptr) return done({});
  if (std::exchange(notes_[id].is_fresh, false) && task != nullptr && task->status == "queued" &&
      task->stamp != item.run().stamp()) {
    // It was enqueued anew just before the pop, perhaps with other settings than its job has.
    item.mutable_run()->set_stamp(task->stamp);
    Enter(item, Phase::HALTING);
    return item.job() == 0 ? done({}) : Cancel(item, done);
  }
  if (item.job() == 0) return Take(item, nullptr, done);

  const bool is_calm =
      task != nullptr && task->status == "in_progress" && held().Find(item.job()) == nullptr;
  const auto take = [this, &item, done](const v1::Job& job) {
    // What its agent has said by the job's last change may not have been read yet.
    const Time changed =
        job.history().empty() ? Time() : schema::FromTimestamp(job.history().rbegin()->time());
    if (!item.run().has_attempt() || changed <= sight_.time || changed > loop().Now()) {
      return Take(item, &job, done);
    }
    rounds_.Wake();
    done({});
  };
  ReadJob(item, is_calm ? Interval() : Duration::zero(), Then(done, take));
}

// `job` lasts only for this call.
void ClearmlBridge::Take(pull::Item& item, const v1::Job* job, const Callback<>& done) {
  const Head* head = sight_.HeadOf(item.id());
  const Facts facts{.item = item,
                    .task = sight_.Find(item.id()),
                    .job = job,
                    .has_room = held().Find(item.job()) != nullptr,
                    .is_head = head != nullptr,
                    .is_wanted = is_on() && head != nullptr && head->obstacle.empty(),
                    .is_from_elsewhere = item.source() != session().endpoint().url,
                    .worker = Worker()};
  if (job != nullptr && !schema::HasEnded(job->state()) &&
      job->reason() != control::reasons::kChecking) {
    shelved_.erase(item.id());
  }
  const Step step = Decide(facts);
  notes_[item.id()].is_over = step == Step::kEnd;
  switch (step) {
    case Step::kWait: return Wait(item, *job, done);
    case Step::kShelve: return AwaitRepair(item, *job, done);
    case Step::kClaim: return ClaimOrGrow(item, job, done);
    case Step::kInquire: return Inquire(item, facts.is_wanted, done);
    case Step::kRelease: return LetStart(item, done);
    case Step::kAbort: return Cancel(item, done);
    case Step::kEnd: {
      const bool never_began =
          job != nullptr && job->state() == v1::Job::succeeded && facts.task->status == "queued";
      const std::string message =
          DescribeEnd(item, job) + (never_began ? ", and never began the task" : "");
      return api().SetStatus(item.id(), EndStatus(facts), session().Redact("Berth: " + message),
                             Then(done, [this, done] {
                               rounds_.Wake();
                               done({});
                             }));
    }
    case Step::kClose:
      if (job == nullptr || job->state() != v1::Job::succeeded) {
        std::string text = DescribeEnd(item, job);
        if (job != nullptr) {
          for (const std::string& line : job->failure().last_lines()) text += "\n" + line;
        }
        Log(item, job == nullptr || job->state() == v1::Job::failed, text);
      }
      Conclude(item);
      return done({});
    case Step::kReturn:
      Log(item, false,
          fmt::format("job {} {}, so the task goes back to the front of its queue{}", job->id(),
                      FailedForConfig(facts) ? "could not start" : "lost its room",
                      job->attempts().empty() ? "" : ": " + job->attempts().rbegin()->message()));
      Enter(item, Phase::HALTING);
      return ledger().WhenDurable([done] { done({}); });
    case Step::kHalt:
      return api().SetStatus(item.id(), "stopped", "Berth is enqueueing it again",
                             AfterReturnStep(item, done));
    case Step::kHalted:
      item.mutable_run()->set_stamp(facts.task->stamp);
      Enter(item, Phase::ENQUEUING);
      return ledger().WhenDurable([this, &item, done] { Enqueue(item, done); });
    case Step::kEnqueue: return Enqueue(item, done);
    case Step::kResume: return Resume(item, facts, done);
    case Step::kDrop: return Drop(item, job, done);
  }
}

void ClearmlBridge::Enter(pull::Item& item, internal::ClearmlRun::Phase phase) {
  item.mutable_run()->set_phase(phase);
  ledger().Save(item);
  notes_.erase(item.id());
  rounds_.Wake();
}

void ClearmlBridge::Wait(const pull::Item& item, const v1::Job& job, const Callback<>& done) {
  const TaskInfo* task = sight_.Find(item.id());
  // Once it runs, its message is its agent's, and the place where an abort is asked for.
  if (task == nullptr || task->status != "queued") return done({});
  const std::string mark =
      item.run().phase() == Phase::TAKEN ? TakenMark(Worker()) : "Waiting for Berth: ";
  if (job.state() != v1::Job::queued) {
    const std::string message = fmt::format("{}job {} is {}: {}", mark, job.id(),
                                            v1::Job::State_Name(job.state()), job.message());
    return Say(item.id(), message, message, done);
  }
  v1::JobRequest request;
  request.set_id(job.id());
  const auto say = [this, id = item.id(), mark, done](const v1::Explanation& why) {
    Say(id, why.reason(), fmt::format("{}job {}", mark, why.message()), done);
  };
  service().ExplainJob(OwnerOf(item), request, Then(done, say));
}

void ClearmlBridge::AwaitRepair(pull::Item& item, const v1::Job& job, const Callback<>& done) {
  const Result<> refusal = Fail(ErrorCode::kRefused, "the tasks of {} cannot run: {}",
                                item.run().terms().name(), job.message());
  if (loop().Now() >= schema::FromTimestamp(job.end_time()) + kRepairPolls * Interval()) {
    Conclude(item);
  }
  Shelve(item.id(), refusal.error(), done);
}

// A job that waited has the least of its range, and more than that may have come free.
void ClearmlBridge::ClaimOrGrow(pull::Item& item, const v1::Job* job, const Callback<>& done) {
  if (job == nullptr || schema::HasEnded(job->state())) return Claim(item, done);
  const Callback<> claim = Then(done, [this, &item, done] { Claim(item, done); });
  if (!item.run().may_grow() || grown_.contains(item.id())) return KeepSecret(job->queue(), claim);
  v1::JobSpec one_more = job->spec();
  one_more.mutable_roles(0)->set_gpus("1");
  Try(item, one_more, [this, &item, held_job = *job, claim, done](const Result<bool>& is_free) {
    if (!is_free.value_or(false)) return KeepSecret(held_job.queue(), claim);
    // Only once, since a new job has no reservation.
    grown_.insert(item.id());
    Drop(item, &held_job, done);
  });
}

void ClearmlBridge::Claim(pull::Item& item, const Callback<>& done) {
  item.mutable_run()->set_was_claimed(true);
  Enter(item, Phase::CLAIMING);
  // Even a plain no is looked into: a proxy may have repeated the call.
  const auto on_answer = [this, &item, done](bool popped) {
    if (popped) {
      Enter(item, Phase::TAKEN);
      notes_[item.id()].is_fresh = true;
    }
    done({});
  };
  ledger().WhenDurable([this, &item, on_answer, done] {
    api().Pop(item.run().queue_id(), item.id(), Then(done, on_answer));
  });
}

// A pop has no receipt. A task that stays queued in no queue was popped by us.
void ClearmlBridge::Inquire(pull::Item& item, bool is_wanted, const Callback<>& done) {
  const Time asked = sight_.time;
  const auto on_answer = [this, &item, is_wanted, asked, done](bool is_in_queue) {
    std::optional<Time>& out_since = notes_[item.id()].out_since;
    if (is_in_queue) {
      out_since.reset();
      item.mutable_run()->set_was_claimed(sight_.HeadOf(item.id()) != nullptr);
      item.mutable_run()->set_phase(Phase::OFFERED);
      ledger().Save(item);
      // Otherwise a pop that always finds nothing would be repeated without a pause.
      if (!is_wanted) rounds_.Wake();
    } else if (!out_since) {
      out_since = loop().Now();
      item.mutable_run()->set_phase(Phase::CLAIMING);
      ledger().Save(item);
    } else if (asked >= *out_since + kDoubtPolls * Interval()) {
      Enter(item, Phase::TAKEN);
    }
    done({});
  };
  api().IsInQueue(item.run().queue_id(), item.id(), Then(done, on_answer));
}

void ClearmlBridge::LetStart(pull::Item& item, const Callback<>& done) {
  const internal::Start& start = *held().Find(item.job());
  const uint32_t attempt = start.key().attempt();
  item.mutable_run()->set_attempt(attempt);
  std::string text = fmt::format("job {} starts on {}", item.job(), start.replicas(0).node());
  for (const std::string& remark : item.remarks()) text += "\nBerth: " + remark;
  Log(item, false, text);
  rounds_.Wake();
  ledger().WhenDurable([this, &item, attempt, done] {
    const internal::Start* still = held().Find(item.job());
    if (still != nullptr && still->key().attempt() == attempt) Release(item);
    done({});
  });
}

void ClearmlBridge::Conclude(pull::Item& item) {
  sight_.closed.insert(item.id());
  notes_.erase(item.id());
  Close(item);
  rounds_.Wake();
}

// Its queue waits for a task that is on its way back, so a refusal is not tried for ever.
Callback<> ClearmlBridge::AfterReturnStep(pull::Item& item, const Callback<>& done) {
  return [this, &item, done](const Result<>& answer) {
    if (!answer && answer.error().code != ErrorCode::kRefused) return done(answer);
    if (answer) {
      rounds_.Wake();
    } else if (std::exchange(notes_[item.id()].was_refused, true)) {
      // The first refusal may have been that of a repeat.
      Log(item, true, "the task cannot be enqueued again: " + answer.error().message);
      Enter(item, Phase::DROPPED);
    }
    done({});
  };
}

void ClearmlBridge::Enqueue(pull::Item& item, const Callback<>& done) {
  api().Move("tasks.enqueue", item.run().queue_id(), item.id(), AfterReturnStep(item, done));
}

void ClearmlBridge::Resume(pull::Item& item, const Facts& facts, const Callback<>& done) {
  // A job that failed for the config is kept for a while, to space the tries.
  const bool is_over =
      facts.job == nullptr || (schema::HasEnded(facts.job->state()) && !FailedForConfig(facts));
  const auto on_answer = [this, &item, stamp = facts.task->stamp, done,
                          is_over](const Result<>& moved) {
    // It is refused if another worker has already taken the task.
    if (!moved && moved.error().code != ErrorCode::kRefused) return done(moved);
    item.mutable_run()->set_stamp(stamp);
    item.mutable_run()->clear_attempt();
    item.mutable_run()->clear_was_claimed();
    Enter(item, is_over ? Phase::DROPPED : Phase::OFFERED);
    done({});
  };
  api().Move("queues.move_task_to_front", item.run().queue_id(), item.id(), on_answer);
}

void ClearmlBridge::Drop(pull::Item& item, const v1::Job* job, const Callback<>& done) {
  if (job == nullptr || schema::HasEnded(job->state())) {
    Conclude(item);
    return done({});
  }
  if (item.run().phase() != Phase::DROPPED) Enter(item, Phase::DROPPED);
  Cancel(item, done);
}

}  // namespace berth::bridges::clearml
