#include "faults/witness.h"

#include <algorithm>

namespace berth::faults {
namespace {

using Chunks = std::vector<v1::LogChunk>;

void ReadToEnd(control::Stream<v1::LogChunk>& stream, Chunks so_far, const Callback<Chunks>& done) {
  stream.Next([&stream, so_far = std::move(so_far), done](Result<Chunks> more) mutable {
    if (!more) return done(std::move(more));
    if (more->empty()) return done(std::move(so_far));
    std::ranges::move(*more, std::back_inserter(so_far));
    ReadToEnd(stream, std::move(so_far), done);
  });
}

}  // namespace

const control::Principal& Operator() {
  static const control::Principal principal{"operator", control::Role::kOperator};
  return principal;
}

void Witness::FollowEvents() {
  using Events = std::vector<v1::Event>;
  stage_.timeline.After(1s, [this] { FollowEvents(); });
  server_.Send<Events>(
      [after = last_event_](Server& server, const Callback<Events>& reply) {
        v1::WatchEventsRequest request;
        request.set_after(after);
        server.events = server.service->WatchEvents(Operator(), request);
        server.events->Next(reply);
      },
      [this](Result<Events> events) {
        if (events) OnEvents(*std::move(events));
      });
}

void Witness::OnEvents(std::vector<v1::Event> events) {
  for (v1::Event& event : events) {
    if (event.sequence() > last_event_) {
      last_event_ = event.sequence();
      last_job_ = std::max(last_job_, event.job_id());
      held_jobs_.erase(event.job_id());
      if (event.state() == v1::Job::held) held_jobs_.insert(event.job_id());
    }
    stage_.history.events.push_back({stage_.now(), std::move(event)});
  }
}

void Witness::ReadAll(Task done) {
  on_all_read_ = std::move(done);
  ReadJobs(0);
}

void Witness::ReadJobs(JobId array) {
  v1::ListJobsRequest request;
  request.set_full(true);
  request.set_page_size(1000);
  request.set_array(array);
  ++reads_;
  server_.Call(&control::Service::ListJobs, Operator(), request,
               [this](Result<v1::ListJobsResponse> page) {
                 for (v1::Job& job : *page.value().mutable_jobs()) {
                   if (job.has_array()) ReadJobs(job.id());
                   if (!job.has_task()) ReadLogs(job.id());
                   stage_.history.jobs[job.id()].Swap(&job);
                 }
                 OnReadOver();
               });
}

void Witness::ReadLogs(JobId job) {
  ++reads_;
  server_.Send<Chunks>(
      [job](Server& server, const Callback<Chunks>& reply) {
        v1::ReadLogsRequest request;
        request.set_id(job);
        server.logs.push_back(server.service->ReadLogs(Operator(), request));
        ReadToEnd(*server.logs.back(), {}, reply);
      },
      [this, job](Result<Chunks> chunks) {
        if (chunks) stage_.history.logs[job] = *std::move(chunks);
        OnReadOver();
      });
}

void Witness::OnReadOver() {
  if (--reads_ == 0) on_all_read_();
}

}  // namespace berth::faults
