#include "faults/users.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace berth::faults {
namespace {

using control::Service;

constexpr Duration kClientPatience = 1500ms;

v1::JobIndicesRequest DrawIndices(core::Dice& dice, JobId job) {
  v1::JobIndicesRequest request;
  request.set_id(job);
  if (dice.OneIn(8)) request.set_index("1");
  return request;
}

}  // namespace

void Users::Submit() {
  const size_t number = stage_.history.submissions.size();
  Submission& submission = stage_.history.submissions.emplace_back();
  submission.name = fmt::format("s{}", number);
  submission.jobs = stage_.dice.OneIn(8) ? 2 : 1;
  v1::SubmitJobsRequest request;
  request.set_idempotency_key(submission.name);
  for (size_t i = 0; i < submission.jobs; ++i) {
    v1::JobSpec& job = *request.add_jobs() = DrawJob(stage_, layout_, witness_.last_job());
    job.set_name(submission.name);
    if (stage_.traces()) stage_.Note("client", "submit {}", job.ShortDebugString());
  }
  Send(number, {stage_.dice.Among({"ada", "bob"}), control::Role::kUser}, request);
}

void Users::Send(size_t submission, const control::Principal& user,
                 const v1::SubmitJobsRequest& request) {
  using Ids = Result<std::vector<JobId>>;
  if (stage_.history.submissions[submission].answered()) return;
  stage_.timeline.After(kClientPatience, [=, this] { Send(submission, user, request); });
  if (request.jobs_size() > 1) {
    return server_.Call(&Service::SubmitJobs, user, request, [=, this](const auto& reply) {
      OnAnswer(submission, reply ? Ids(std::in_place, reply->ids().begin(), reply->ids().end())
                                 : Ids(std::unexpect, reply.error()));
    });
  }
  v1::SubmitJobRequest single;
  *single.mutable_job() = request.jobs(0);
  single.set_idempotency_key(request.idempotency_key());
  server_.Call(&Service::SubmitJob, user, std::move(single), [this, submission](const auto& reply) {
    OnAnswer(submission,
             reply ? Ids(std::vector{reply->job().id()}) : Ids(std::unexpect, reply.error()));
  });
}

void Users::OnAnswer(size_t submission, const Result<std::vector<JobId>>& ids) {
  Submission& sent = stage_.history.submissions[submission];
  if (!ids) {
    stage_.Note("client", "{} is not accepted: {}", sent.name, ids.error().message);
    sent.refused |= ids.error().code != ErrorCode::kUnavailable;
    return;
  }
  stage_.Note("client", "{} is job {}", sent.name, fmt::join(*ids, " and "));
  if (sent.acknowledgements.empty()) ++stage_.tally[Kind::kSubmit];
  sent.acknowledgements.push_back(*ids);
}

void Users::Meddle() {
  if (witness_.last_job() > 0) MeddleWith(DrawEarlierJob(stage_, witness_.last_job()));
}

void Users::MeddleWith(JobId job) {
  // Races need requests that meet each other, or what the one before has set off.
  if (stage_.stormy() && stage_.dice.Below(5) < 3) {
    const Duration pause = stage_.Between(0s, stage_.dice.Among<Duration>({5ms, 5ms, 1s}));
    const bool with_neighbour = job < witness_.last_job() && stage_.dice.OneIn(4);
    stage_.timeline.After(pause, [=, this] { MeddleWith(with_neighbour ? job + 1 : job); });
  }
  const Kind kind = stage_.dice.Among(
      {Kind::kCancel, Kind::kHold, Kind::kRelease, Kind::kRequeue, Kind::kRequeue, Kind::kUpdate});
  if (!stage_.Has(kind)) {
    v1::JobRequest request;
    request.set_id(job);
    return server_.Call(&Service::ExplainJob, Operator(), request, [](const auto&) {});
  }
  stage_.Note("client", "{} job {}", NameOf(kind), job);
  switch (kind) {
    case Kind::kCancel: return Cancel(job);
    case Kind::kHold: return Ask(&Service::HoldJob, kind, job);
    case Kind::kRelease: return Ask(&Service::ReleaseJob, kind, job);
    case Kind::kRequeue: return Requeue(job);
    default: return Update(job);
  }
}

void Users::Cancel(JobId job) {
  server_.Call(&Service::CancelJob, Operator(), DrawIndices(stage_.dice, job),
               [this, job](const Result<v1::Job>& reply) {
                 if (reply) stage_.history.cancelled.emplace(job, reply->attempts_size());
                 Outcome(Kind::kCancel, job)(reply);
               });
}

void Users::Requeue(JobId job) {
  stage_.history.requeued.insert(job);
  server_.Call(&Service::RequeueJob, Operator(), DrawIndices(stage_.dice, job),
               Outcome(Kind::kRequeue, job));
}

void Users::Update(JobId job) {
  v1::UpdateJobRequest request;
  request.set_id(job);
  switch (stage_.dice.Below(3)) {
    case 0: request.set_priority(stage_.dice.Among({0, 5, 9})); break;
    case 1: request.set_time(stage_.dice.Among({"3s", "8s", "20s"})); break;
    default: request.set_queue(stage_.dice.Among({"default", "owed", "capped"}));
  }
  server_.Call(&Service::UpdateJob, Operator(), request, Outcome(Kind::kUpdate, job));
}

void Users::Ask(ServerHost::Method<v1::JobRequest, v1::Job> method, Kind kind, JobId job) {
  v1::JobRequest request;
  request.set_id(job);
  server_.Call(method, Operator(), request, Outcome(kind, job));
}

Callback<v1::Job> Users::Outcome(Kind kind, JobId job) {
  return [this, kind, job](const Result<v1::Job>& reply) {
    if (reply) ++stage_.tally[kind];
    stage_.Note("client", "{} job {}: {}", NameOf(kind), job,
                reply ? "done" : reply.error().message);
  };
}

void Users::Drain(const std::string& node) {
  v1::DrainNodeRequest request;
  request.set_name(node);
  request.set_evict(!stage_.dice.OneIn(3));
  stage_.Note("client", "drain {}", node);
  server_.Call(&Service::DrainNode, Operator(), request, [this](const Result<v1::Node>& reply) {
    if (reply) ++stage_.tally[Kind::kDrain];
  });
  stage_.timeline.After(stage_.Between(1ms, 8s), [this] { ResumeNodes(); });
}

void Users::Remove(AgentHost& agent) {
  const std::string& name = agent.agent_name();
  if (name.empty() || !removing_.insert(name).second) return;
  ++stage_.tally[Kind::kRemoveAgent];
  SendRemoval(agent, name);
}

void Users::SendRemoval(AgentHost& agent, const std::string& name) {
  if (!removing_.contains(name)) return;
  const Task again = [this, &agent, name] { SendRemoval(agent, name); };
  stage_.Lasts(kClientPatience, again);
  server_.Send<void>(
      [this, &agent, name, again](Server& server, const Callback<>& /*reply*/) {
        stage_.Note("server", "removes agent {}", name);
        // A late copy begins another removal, which must be seen through as well.
        if (removing_.insert(name).second) stage_.Lasts(kClientPatience, again);
        agent.site()->SetDismissed(true);
        server.fleet.Dismiss(name);
        server.service->journal().WhenDurable([this, name] { removing_.erase(name); });
      },
      nullptr);
}

void Users::ReleaseHeldJobs() {
  for (const JobId job : witness_.held_jobs()) Ask(&Service::ReleaseJob, Kind::kRelease, job);
}

void Users::ResumeNodes() {
  server_.Call(&Service::ListNodes, Operator(), {}, [this](const auto& page) {
    for (int i = 0; page && i < page->nodes_size(); ++i) {
      const v1::Node& node = page->nodes(i);
      if (node.state() != "drained" && node.state() != "quarantined") continue;
      stage_.Note("client", "resume {}", node.name());
      v1::ResumeNodeRequest request;
      request.set_name(node.name());
      server_.Call(&Service::ResumeNode, Operator(), request, [](const auto&) {});
    }
  });
}

bool Users::await_answers() const {
  return !removing_.empty() ||
         !std::ranges::all_of(stage_.history.submissions, &Submission::answered);
}

}  // namespace berth::faults
