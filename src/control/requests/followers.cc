#include "control/requests/followers.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "control/audit.h"
#include "control/requests/visibility.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

// Calls Look when the reader wants more and there may be more.
template <typename Message>
class Follower : public Stream<Message>, public std::enable_shared_from_this<Follower<Message>> {
 public:
  Follower(const FollowerContext& context, JobId watched)
      : context_(context), watch_(context.jobs.OnChange(watched, [this] { Wake(); })) {}

  void Next(Callback<std::vector<Message>> done) final {
    done_ = std::move(done);
    Wake();
  }

 protected:
  // Ends, perhaps later, in one call of Deliver or Sleep.
  virtual void Look() = 0;

  void Wake() {
    woken_ = true;
    if (!done_ || looking_) return;
    woken_ = false;
    looking_ = true;
    const auto alive = this->shared_from_this();
    Look();
  }

  void Deliver(Result<std::vector<Message>> messages) {
    looking_ = false;
    std::exchange(done_, nullptr)(std::move(messages));
  }

  void Sleep() {
    looking_ = false;
    if (woken_) Wake();
  }

  // A callback that delivers a failure, passes a value to `next`, and does nothing once the stream
  // has been dropped.
  template <typename Next>
  auto Then(Next next) {
    return [weak = this->weak_from_this(), next]<typename T>(Result<T> result) {
      const auto self = weak.lock();
      if (!self) return;
      if (!result) return self->Deliver(std::unexpected(std::move(result).error()));
      next(*std::move(result));
    };
  }

  const FollowerContext& context() const { return context_; }

 private:
  FollowerContext context_;
  Subscription watch_;
  Callback<std::vector<Message>> done_;
  bool looking_ = false;
  bool woken_ = false;
};

class EndFollower final : public Follower<v1::Job> {
 public:
  EndFollower(const FollowerContext& context, Principal caller, v1::WaitJobRequest request)
      : Follower(context, request.id()), caller_(std::move(caller)), request_(std::move(request)) {}

 private:
  void Look() override {
    if (answered_) return Deliver({});
    if (!request_.timeout().empty() && !timer_) {
      const Result<Duration> timeout = InField("timeout", ParseDuration(request_.timeout()));
      if (!timeout) return Deliver(std::unexpected(timeout.error()));
      timer_ = context().loop.After(*timeout, [this] {
        timed_out_ = true;
        Wake();
      });
    }
    context().queries.ReadJob(caller_, JobKey::Of(request_),
                              Then([this](const JobRecord& job) { OnJob(job); }));
  }

  void OnJob(const JobRecord& job) {
    if (request_.ready() && job.is_array()) {
      return Deliver(Invalid(
          "job {0} is an array, and never ready as a whole: name one index, as in {0}_7", job.id));
    }
    if (!schema::HasEnded(job.state()) && !timed_out_ && !(request_.ready() && job.ready()))
      return Sleep();
    answered_ = true;
    context().queries.Present(
        caller_, job, Then([this](v1::Job view) { Deliver(std::vector{std::move(view)}); }));
  }

  Principal caller_;
  v1::WaitJobRequest request_;
  Subscription timer_;
  bool timed_out_ = false;
  bool answered_ = false;
};

Result<> CheckLogRequest(const JobRecord& job, const Principal& caller,
                         const v1::ReadLogsRequest& request) {
  BERTH_TRY(CheckMayEnter(caller, job));
  BERTH_TRY(CheckHasReplica(job, request.has_role() ? std::optional(request.role()) : std::nullopt,
                            request.rank()));
  if (job.output_expired && job.status.last_log_sequence() > 0) {
    return Fail(ErrorCode::kNotFound,
                "the output of job {} was removed, since it ended longer ago than retention.logs",
                job.Name());
  }
  const bool may_yet_come = request.follow() && !schema::HasEnded(job.state());
  if (request.has_attempt() && !may_yet_come && !job.is_array() &&
      std::cmp_greater_equal(request.attempt(), job.status.attempts_size())) {
    return InField<void>("attempt", Invalid("job {} has had {}, counted from 0", job.id,
                                            Count(job.status.attempts_size(), "attempt")));
  }
  return {};
}

class LogFollower final : public Follower<v1::LogChunk> {
 public:
  LogFollower(const FollowerContext& context, Principal caller, v1::ReadLogsRequest request)
      : Follower(context, request.id()), caller_(std::move(caller)), request_(std::move(request)) {}

 private:
  // The job is read before its output, so that one seen to have ended has no more to come.
  void Look() override {
    if (last_sequence_) return ReadChunks();
    context().queries.ReadJob(caller_, JobKey::Of(request_),
                              Then([this](const JobRecord& job) { OnJob(job); }));
  }

  void OnJob(const JobRecord& job) {
    const Result<> allowed = CheckLogRequest(job, caller_, request_);
    if (!allowed) return Deliver(std::unexpected(allowed.error()));
    if (output_.job == 0 && caller_.name != job.definition.owner() && !caller_.via.empty()) {
      Audit(context().jobs.journal(), caller_,
            Deed::On(job, "ReadLogs", "of " + job.definition.owner()), context().loop.Now());
    }
    output_ = OutputOf(job);
    if (!request_.follow() || schema::HasEnded(job.state())) {
      last_sequence_ = job.status.last_log_sequence();
    } else if (request_.after() >= job.status.last_log_sequence()) {
      return Sleep();
    }
    stored_sequence_ = job.status.last_log_sequence();
    ReadChunks();
  }

  void ReadChunks() {
    if (last_sequence_ && request_.after() >= *last_sequence_) return Deliver({});
    LogQuery query = output_;
    query.after = request_.after();
    if (request_.has_attempt()) query.attempt = request_.attempt();
    if (request_.has_role()) query.role = request_.role();
    if (request_.has_rank()) query.rank = request_.rank();
    context().store.ReadLogs(std::move(query), Then([this](std::vector<v1::LogChunk> chunks) {
                               // What the filter has passed over need not be read again.
                               request_.set_after(chunks.empty()
                                                      ? std::max(request_.after(), stored_sequence_)
                                                      : chunks.back().sequence());
                               if (chunks.empty() && !last_sequence_) return Sleep();
                               Deliver(std::move(chunks));
                             }));
  }

  Principal caller_;
  v1::ReadLogsRequest request_;
  LogQuery output_;
  uint64_t stored_sequence_ = 0;
  // Where the stream ends, once that is known.
  std::optional<uint64_t> last_sequence_;
};

class EventFollower final : public Follower<v1::Event> {
 public:
  EventFollower(const FollowerContext& context, Principal caller,
                const v1::WatchEventsRequest& request)
      : Follower(context, JobTable::kAnyEvent),
        caller_(std::move(caller)),
        job_(request.job_id()),
        after_(request.has_after() ? request.after() : context.jobs.last_durable_event()) {}

 private:
  static constexpr size_t kEventsPerRead = 500;

  void Look() override {
    if (job_ > context().jobs.last_job()) return Deliver(NoSuchJobFor(caller_, job_, 0));
    const uint64_t latest = context().jobs.last_event();
    if (after_ > latest) {
      return Deliver(InField<std::vector<v1::Event>>(
          "after", Invalid("there is no event {}: the latest is {}", after_, latest)));
    }
    context().store.ReadEvents(after_, kEventsPerRead, Then([this](std::vector<v1::Event> events) {
                                 OnEvents(std::move(events));
                               }));
  }

  void OnEvents(std::vector<v1::Event> events) {
    if (events.empty()) return Sleep();
    if (after_ != 0 && events.front().sequence() != after_ + 1) {
      return Deliver(Fail(ErrorCode::kConflict,
                          "the events after {} are no longer kept: list the jobs, and watch again",
                          after_));
    }
    after_ = events.back().sequence();
    std::vector<v1::Event> wanted;
    for (v1::Event& event : events) {
      if (job_ != 0 && event.job_id() != job_) continue;
      if (auto shown = ShownTo(caller_, std::move(event))) wanted.push_back(*std::move(shown));
    }
    if (wanted.empty()) return Look();
    Deliver(std::move(wanted));
  }

  Principal caller_;
  JobId job_;
  uint64_t after_;
};

}  // namespace

StreamPtr<v1::Job> FollowUntilEnded(const FollowerContext& context, const Principal& caller,
                                    const v1::WaitJobRequest& request) {
  return std::make_shared<EndFollower>(context, caller, request);
}

StreamPtr<v1::LogChunk> FollowLogs(const FollowerContext& context, const Principal& caller,
                                   const v1::ReadLogsRequest& request) {
  return std::make_shared<LogFollower>(context, caller, request);
}

StreamPtr<v1::Event> FollowEvents(const FollowerContext& context, const Principal& caller,
                                  const v1::WatchEventsRequest& request) {
  return std::make_shared<EventFollower>(context, caller, request);
}

}  // namespace berth::control
