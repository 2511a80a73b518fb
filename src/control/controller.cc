#include "control/controller.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/log.h"
#include "control/attempts/restarts.h"
#include "control/grants.h"
#include "control/to_core.h"
#include "schema/job_rules.h"

namespace berth::control {

Controller::Controller(Loop& loop, Store& store, Backend& backend, const StoredState& stored,
                       const ServiceOptions& options)
    : loop_(loop),
      backend_(backend),
      sites_(loop, rules_, backend.traits()),
      readiness_(loop, sites_,
                 [this] {
                   RequestPass();
                   OnSiteChanged("");
                 }),
      jobs_(loop, store, stored, [this](const JobRecord& job) { OnMoved(job); }),
      nodes_(loop, jobs_.journal(), scheduler_, rules_, sites_,
             {.on_change = [this] { RequestPass(); },
              .on_lost = [this](const std::string& node,
                                const std::string& fault) { attempts_.OnNodeLost(node, fault); }}),
      attempts_(loop, jobs_, scheduler_, backend, rules_, sites_, nodes_,
                [this](JobRecord& job, Duration pause) { OnReleased(job, pause); }),
      arrays_(loop, store, *this),
      prerequisites_(loop, store, *this),
      inspections_(backend, *this),
      prospects_(rules_, sites_),
      pools_(loop, *this),
      default_needs_(*this),
      sessions_(loop, backend),
      uploads_(loop, store, backend, rules_),
      retention_(loop, store, rules_),
      workloads_(loop, *this),
      verdicts_(loop, jobs_, scheduler_, sites_, backend),
      seats_({loop, scheduler_, backend, sites_, nodes_, [this] { RequestPass(); }}),
      carryover_(loop, jobs_.journal(), scheduler_),
      options_(options) {}

Result<> Controller::Recover(Store& store, const StoredState& stored, const v1::Config& config) {
  if (options_.observer != nullptr) options_.observer->Attach(*this);
  backend_.Connect([this](const internal::Event& event) {
    OnEvent(event);
    jobs_.PackIfMany();
  });
  BERTH_TRY(Configure(config));
  BERTH_TRY(carryover_.Restore(store, stored));
  if (carryover_.has_reservations()) readiness_.AwaitAgents();
  BERTH_TRY(nodes_.Restore(stored));
  BERTH_TRY(inspections_.Restore(stored));

  const JobQuery unfinished{.states = {v1::Job::queued, v1::Job::held, v1::Job::starting,
                                       v1::Job::running, v1::Job::stopping},
                            .limit = std::numeric_limits<int64_t>::max()};
  std::vector<JobId> active;
  std::vector<JobId> held_back;
  std::map<std::string, int> without_queue;
  BERTH_TRY(store.ScanJobs(unfinished, [&](const JobRow& row) -> Result<> {
    BERTH_ASSIGN(const JobRecord job, JobRecord::FromRow(row));
    if (job.definition.has_workload()) {
      workloads_.Restore(job);
      if (job.state() == v1::Job::held) verdicts_.Watch(job.id);
    } else if (!rules_.queues.contains(row.queue)) {
      ++without_queue[row.queue];
    }
    if (job.active()) active.push_back(job.id);
    if (job.held_back()) held_back.push_back(job.id);
    if (job.is_task()) arrays_.Restore(job);
    if (job.state() == v1::Job::queued || job.is_array()) Enqueue(job);
    jobs_.Restore(job, row);
    return {};
  }));
  for (const auto& [queue, count] : without_queue) {
    LogWarning("queue {} is not in the config, so its unfinished jobs ({}) run with no quota",
               queue, count);
  }
  for (const JobId id : active) {
    attempts_.Resume(*jobs_.Find(id));
    jobs_.PackIfMany();
  }
  for (const JobId id : held_back) {
    prerequisites_.Watch(*jobs_.Find(id));
    jobs_.PackIfMany();
  }

  internal::Command sweep;
  sweep.mutable_sweep();
  backend_.Send(sweep);
  return {};
}

std::string Controller::Problem() const {
  if (!sites_.Pause().empty()) return sites_.Pause();
  if (readiness_.awaits_agents())
    return "the server has just started, and its agents are returning";
  return jobs_.journal().problem();
}

core::Request Controller::RequestUnder(const Venues& venues, const JobRecord& job) const {
  core::Request request = ToRequest(rules_, job);
  venues.Confine(job.definition, request);
  inspections_.Confine(venues, job, request);
  return request;
}

JobRecord& Controller::Submit(internal::JobDefinition definition) {
  // With the pass asked for before the commit, a job that can start at once takes one write.
  RequestPass();
  JobRecord& job = jobs_.Add(std::move(definition));
  if (job.definition.spec().has_array()) {
    schema::ArrayShape shape = schema::ParseArray(job.definition.spec().array()).value();
    job.status.mutable_array()->mutable_unmade()->Swap(&shape.indices);
    job.status.mutable_array()->set_at_once(shape.at_once);
  }
  *job.status.mutable_unmet() = job.definition.dependencies();
  job.status.set_uninspected(inspections_.IsNeeded(job));
  jobs_.SaveStatus(job);
  prerequisites_.Watch(job);
  Enqueue(job);
  return job;
}

void Controller::Replan(const JobRecord& job) {
  if (job.state() != v1::Job::queued || job.definition.has_workload()) return;
  Dequeue(job.id);
  Enqueue(job);
}

void Controller::Requeue(JobRecord& job, const std::string& message) {
  if (schema::HasEnded(job.state())) {
    *job.status.mutable_unmet() = job.definition.dependencies();
    if (inspections_.IsNeededAgain(job)) job.status.set_uninspected(true);
  }
  StartAfresh(job);
  jobs_.Move(job, v1::Job::queued, reasons::kRequeued, message);
  prerequisites_.Watch(job);
  Enqueue(job);
}

void Controller::End(JobRecord& job, const Outcome& outcome) {
  Dequeue(job.id);
  verdicts_.Unwatch(job.id);
  if (job.is_array()) arrays_.CancelUnmade(job, WaitingOf(job.status.array()));
  jobs_.Move(job, outcome);
  OnReleased(job, Duration::zero());
}

void Controller::EndWaiting(JobRecord& job, const std::string& message) {
  End(job, {v1::Job::cancelled, reasons::kCancelled, message, schema::kExitCancelled});
}

void Controller::OnEvent(const internal::Event& event) {
  using Event = internal::Event;
  const Event::KindCase kind = event.kind_case();
  if (kind != Event::kWaiting && kind != Event::kStarted && kind != Event::kReady &&
      kind != Event::kOutput && kind != Event::kSession && kind != Event::kUploadWanted) {
    RequestPass();
  }
  switch (kind) {
    case Event::kNode:
      if (nodes_.Put(event.node())) default_needs_.OnNewNode();
      return;
    case Event::kNodeGone: return nodes_.Remove(event.node_gone());
    case Event::kOccupant:
      seats_.Forget(event.occupant().key());
      return scheduler_.PutOccupant(ToCore(event.occupant()));
    case Event::kOccupantGone:
      seats_.Forget(event.occupant_gone());
      return scheduler_.RemoveOccupant(event.occupant_gone());
    case Event::kHealth: return OnHealth(event.health().problem());
    case Event::kWaiting: return attempts_.OnWaiting(event.waiting());
    case Event::kStarted: return attempts_.OnStarted(event.started());
    case Event::kOutput: return attempts_.OnOutput(event.output());
    case Event::kEnded: return attempts_.OnEnded(event.ended());
    case Event::kWithdrawn: return attempts_.OnWithdrawn(event.withdrawn());
    case Event::kWorkload: return workloads_.OnWorkload(event.workload());
    case Event::kWorkloadGone: return workloads_.OnGone(event.workload_gone());
    case Event::kInspected: return inspections_.OnInspected(event.inspected());
    case Event::kReady: return attempts_.OnReady(event.ready());
    case Event::kUploadWanted: return uploads_.OnWanted(event.upload_wanted());
    case Event::kSession: return sessions_.OnEvent(event.session());
    case Event::kSite: return OnSite(event.site());
    case Event::kSiteGone:
      sites_.Remove(event.site_gone());
      return OnSiteChanged(event.site_gone());
    case Event::kSeatWanted: return seats_.Want(event.seat_wanted());
    case Event::KIND_NOT_SET: return LogWarning("the backend sent an event of an unknown kind");
  }
}

void Controller::OnHealth(const std::string& problem) {
  sites_.OnHealth(problem);
  if (!problem.empty()) readiness_.OnOwnSiteProblem();
  if (problem.empty()) workloads_.OnAllReported();
  OnSiteChanged("");
}

void Controller::OnSite(const internal::Site& site) {
  std::optional<Venues> before = sites_.Put(site);
  if (!outdated_venues_) outdated_venues_ = std::move(before);
  OnSiteChanged(site.agent());
}

void Controller::OnSiteChanged(const std::string& agent) {
  nodes_.OnSiteChanged(agent);
  if (readiness_.Update()) LogQuotaDoubts();
  inspections_.OnSitesChanged();
}

void Controller::OnReleased(JobRecord& job, Duration pause) {
  if (job.state() == v1::Job::queued && job.is_task() &&
      jobs_.Find(job.definition.task().array())->state() == v1::Job::held) {
    jobs_.Move(job, v1::Job::held, reasons::kHeld, "its array is held");
  }
  if (job.state() == v1::Job::queued) Enqueue(job, pause);
  if (job.definition.has_workload()) workloads_.OnReleased(job);
}

void Controller::OnMoved(const JobRecord& job) {
  if (options_.observer != nullptr) options_.observer->OnMoved(job);
  if (schema::HasEnded(job.state())) {
    prerequisites_.OnEnded(job);
    inspections_.Forget(job.id);
    default_needs_.Forget(job.id);
  }
  if (!job.is_array()) pools_.OnMoved(job);
  if (job.is_task()) arrays_.OnTaskMoved(job);
}

void Controller::Enqueue(const JobRecord& job, Duration pause) {
  default_needs_.Watch(job);
  if (job.held_back()) return;
  if (job.is_array()) return arrays_.Offer(job.id);
  if (job.definition.has_workload()) verdicts_.Watch(job.id);
  if (pause > Duration::zero()) {
    paused_[job.id] = loop_.After(pause, [this, id = job.id] { Enqueue(*jobs_.Find(id)); });
    return;
  }
  paused_.erase(job.id);
  const bool placeable =
      job.definition.workload().wait_reason().empty() && job.definition.roles_size() > 0;
  if (placeable) scheduler_.Enqueue(RequestFor(job));
  RequestPass();
}

void Controller::Dequeue(JobId id) {
  paused_.erase(id);
  scheduler_.Remove(id);
  if (const auto start = std::ranges::find(to_begin_, id, &core::Start::job);
      start != to_begin_.end()) {
    scheduler_.Finish(id, core::RunEnd::kCutShort, loop_.Now());
    to_begin_.erase(start);
  }
  RequestPass();
}

}  // namespace berth::control
