#include "core/scheduler.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/check.h"
#include "core/explainer.h"
#include "core/handover.h"
#include "core/lineup.h"
#include "core/pass.h"
#include "core/reserver.h"
#include "core/sketch.h"
#include "core/snapshots.h"
#include "core/state.h"
#include "core/waiting_groups.h"

namespace berth::core {
namespace {

// Answers are worked out afresh once the time has moved on by this much.
constexpr Duration kAnswersKeep = std::chrono::seconds(1);
// A pass that is due at once must not wait for a clock that was set back to catch up.
constexpr Duration kWakeWhileBehind = std::chrono::seconds(1);

Slots SlotsOf(Cluster& cluster, const Form& form, std::span<const AdoptedReplica> replicas) {
  BERTH_CHECK(std::ssize(replicas) == form.replicas);
  Slots slots;
  for (int role = 0; role < std::ssize(form.parts); ++role) {
    for (int i = 0; i < form.parts[role].count; ++i) {
      const AdoptedReplica& replica = replicas[slots.size()];
      Slot& slot = slots.emplace_back(
          Slot{.needs = &form.parts[role].shape->needs, .role = role, .ended = replica.ended});
      if (slot.ended) continue;
      slot.node = cluster.Intern(replica.placement.node);
      for (const int device : replica.placement.devices) {
        if (device >= 0 && device < kMaxDevices) slot.devices.push_back(device);
      }
      std::ranges::sort(slot.devices);
      slot.devices.erase(std::ranges::unique(slot.devices).begin(), slot.devices.end());
      slot.floating = slot.devices.empty();
    }
  }
  return slots;
}

}  // namespace

class Scheduler::Impl {
 public:
  // For a call that changes something.
  State& Change() {
    explainer_.reset();
    return state_;
  }
  State& Change(Time now) {
    state_.Advance(now);
    return Change();
  }
  // For a call that only asks.
  State& Ask() { return state_; }
  State& Ask(Time now) {
    if (now - answered_at_ >= kAnswersKeep) {
      explainer_.reset();
      answered_at_ = now;
    }
    state_.Advance(now);
    return state_;
  }
  Explainer& explainer() {
    if (!explainer_) {
      state_.topology.Tidy();
      explainer_ = std::make_unique<Explainer>(state_);
    }
    return *explainer_;
  }
  Lineup& lineup() { return lineup_; }

  // Takes a job off every list and every tally while `edit` changes it.
  template <typename Edit>
  void Amend(Job& job, Edit edit) {
    Detach(job);
    edit();
    Attach(job);
  }

  void Detach(Job& job) {
    if (job.waiting()) {
      state_.LeaveLine(job);
      return;
    }
    state_.queues.Charge(job, -1);
    state_.running.Remove(job);
    --job.account->running;
  }

  void Attach(Job& job) {
    if (job.waiting()) {
      const Form& form = *job.form;
      if (const Setting* setting = job.account->queue->setting; setting != form.setting) {
        job.form = state_.forms.Intern(form.roles, form.topology, setting);
      }
      state_.JoinLine(job);
      return;
    }
    state_.queues.Charge(job, 1);
    state_.running.Add(job);
    ++job.account->running;
    for (const Slot& slot : job.slots) {
      if (!slot.ended) state_.cluster.Reconsider(slot.node);
    }
  }

  JobId NextOccupantId() { return ++occupants_seen_; }

 private:
  State state_;
  Lineup lineup_{state_};
  std::unique_ptr<Explainer> explainer_;
  Time answered_at_;
  JobId occupants_seen_ = 0;
};

Scheduler::Scheduler() : impl_(std::make_unique<Impl>()) {}
Scheduler::Scheduler(Scheduler&&) noexcept = default;
Scheduler& Scheduler::operator=(Scheduler&&) noexcept = default;
Scheduler::~Scheduler() = default;

Result<> Scheduler::Configure(const Policy& policy) {
  BERTH_TRY(Validate(policy));
  State& state = impl_->Change();
  if (policy == state.policy) return {};
  // Reservations and claims outlive a reload, unless their job's nodes have changed.
  Holds::Reservations reservations = state.holds.TakeReservations();
  const Holds::Claims claims = state.holds.claims();
  std::vector<std::pair<JobId, Job*>> jobs;
  jobs.reserve(state.jobs.size());
  for (const auto& [id, job] : state.jobs) jobs.emplace_back(id, job.get());
  std::ranges::sort(jobs);
  for (const auto& [id, job] : jobs) impl_->Detach(*job);
  if (policy.topology != state.policy.topology) {
    state.topology.Configure(policy.topology);
    state.cluster.ForgetHistory();
  }
  state.policy = policy;
  state.queues.Configure(policy);
  const auto unchanged = [](const Job* job) {
    return job->form->setting == job->account->queue->setting;
  };
  reservations.remove_if([&](const Reservation& each) { return !unchanged(each.job); });
  std::vector<const Claim*> sound;
  for (const Claim& claim : claims) {
    if (unchanged(claim.job)) sound.push_back(&claim);
  }
  for (const auto& [id, job] : jobs) impl_->Attach(*job);
  for (const Claim* claim : sound) state.MakeClaim(*claim->job, claim->slots, claim->victims);
  for (Reservation& each : reservations) state.holds.AddReservation(std::move(each));
  return {};
}

void Scheduler::PutNode(const Node& node) {
  State& state = impl_->Change();
  Cluster& cluster = state.cluster;
  const NodeId id = cluster.Intern(node.name);
  if (cluster.present()[id] && cluster.WholeSpec(id) == node) return;
  const auto charge_tenants = [&](int sign) {
    for (const auto& [job, slot] : cluster.tenants(id)) state.queues.Charge(*job, *slot, sign);
  };
  charge_tenants(-1);
  cluster.Put(id, node);
  charge_tenants(1);
}

void Scheduler::RemoveNode(std::string_view name) {
  Cluster& cluster = impl_->Change().cluster;
  if (const auto node = cluster.Find(name)) cluster.Remove(*node);
}

void Scheduler::PutOccupant(const Occupant& occupant) {
  State& state = impl_->Change();
  const Role role{.resources = occupant.resources,
                  .gpu_milli = int64_t{occupant.gpus} * kWholeDevice,
                  .rules = {.marks = occupant.marks, .attachments = occupant.attachments}};
  auto form = state.forms.Intern({role}, {}, state.queues.root().setting);
  if (const auto old = state.occupants.find(occupant.key); old != state.occupants.end()) {
    const Job& job = *old->second;
    if (job.form == form && job.endless == occupant.endless && job.relet == occupant.relet &&
        state.cluster.name(job.slots[0].node) == occupant.node) {
      return;
    }
    RemoveOccupant(occupant.key);
  }
  auto job = std::make_unique<Job>(Job{.id = impl_->NextOccupantId(),
                                       .form = std::move(form),
                                       .endless = occupant.endless,
                                       .relet = occupant.relet});
  const AdoptedReplica replica{{occupant.node}};
  state.Run(*job, SlotsOf(state.cluster, *job->form, {&replica, 1}), state.now);
  state.occupants.emplace(occupant.key, std::move(job));
}

void Scheduler::RemoveOccupant(std::string_view key) {
  State& state = impl_->Change();
  const auto found = state.occupants.find(key);
  if (found == state.occupants.end()) return;
  state.Release(*found->second, found->second->slots[0]);
  state.occupants.erase(found);
}

void Scheduler::SetNodesToCome(std::span<const NodesToCome> nodes) {
  impl_->Change().cluster.SetToCome(nodes);
}

void Scheduler::Enqueue(const Request& request) {
  State& state = impl_->Change();
  const auto [entry, fresh] = state.jobs.try_emplace(request.id, state.Describe(request));
  BERTH_CHECK(fresh);
  state.scorer.Observe(*entry->second->form);
  state.JoinLine(*entry->second);
  if (request.restarted) state.TakeFrontOfQueue(*entry->second);
}

void Scheduler::Remove(JobId job) {
  State& state = impl_->Change();
  if (Job* found = state.Find(job); found != nullptr && found->waiting()) {
    state.LeaveLine(*found);
    state.jobs.erase(job);
  }
}

void Scheduler::Adopt(const Request& request, std::span<const AdoptedReplica> replicas,
                      Time started, Time now, std::span<const JobId> hosts) {
  State& state = impl_->Change(now);
  Remove(request.id);
  const auto [entry, fresh] = state.jobs.try_emplace(request.id, state.Describe(request));
  BERTH_CHECK(fresh);
  Job& job = *entry->second;
  state.scorer.Observe(*job.form);
  state.Run(job, SlotsOf(state.cluster, *job.form, replicas), started);
  for (const JobId host : hosts) state.holds.AddGuest(host, job.id);
}

void Scheduler::Release(JobId job, int replica, Time now) {
  State& state = impl_->Change(now);
  Job* found = state.Find(job);
  if (found != nullptr && replica >= 0 && replica < std::ssize(found->slots)) {
    state.Release(*found, found->slots[replica]);
  }
}

void Scheduler::MarkStopping(JobId job) {
  State& state = impl_->Change();
  if (Job* found = state.Find(job)) state.Stop(*found);
}

void Scheduler::Finish(JobId job, RunEnd end, Time now) {
  State& state = impl_->Change(now);
  const auto entry = state.jobs.find(job);
  if (entry == state.jobs.end()) return;
  Job& found = *entry->second;
  PrefetchAll(found);
  if (found.waiting()) return;
  if (!found.slots[0].ended) state.cluster.Prefetch(found.slots[0].node);
  state.running.Remove(found);
  --found.account->running;
  state.holds.ForgetGuest(job);
  if (end == RunEnd::kNatural) state.Learn(found);
  for (Slot& slot : found.slots) state.Release(found, slot);
  state.jobs.erase(entry);
}

void Scheduler::SetPriority(JobId job, int32_t priority) {
  Job* found = impl_->Change().Find(job);
  if (found == nullptr || found->priority == priority) return;
  impl_->Amend(*found, [&] { found->priority = priority; });
}

void Scheduler::SetProtected(JobId job, bool is_protected) {
  if (Job* found = impl_->Change().Find(job)) found->is_protected = is_protected;
}

std::optional<JobId> Scheduler::SetLimit(JobId job, std::optional<Duration> limit, Time now) {
  State& state = impl_->Change(now);
  Job* found = state.Find(job);
  if (found == nullptr) return std::nullopt;
  const Duration wanted = LimitOf(limit);
  const auto set_limit = [&] {
    found->limit = wanted;
    state.Predict(*found);
  };
  if (found->phase == Phase::kClaiming) {
    set_limit();
  } else if (found->waiting()) {
    // It keeps its reservation, which does not depend on its own limit.
    state.backlog.Remove(*found);
    set_limit();
    state.backlog.Add(*found);
  } else if (const auto delayed = DelayedByLimit(state, *found, wanted)) {
    return delayed;
  } else {
    impl_->Amend(*found, set_limit);
  }
  return std::nullopt;
}

Plan Scheduler::Pass(Time now) {
  State& state = impl_->Change(now);
  Plan plan = core::Pass(state, impl_->lineup()).Run();
  if (plan.next_pass && now < state.now) {
    plan.next_pass = std::min(*plan.next_pass, now + kWakeWhileBehind);
  }
  return plan;
}

std::optional<Obstacle> Scheduler::CheckFeasible(const Request& request) {
  State& state = impl_->Ask();
  return PermanentObstacle(state, *state.Describe(request));
}

bool Scheduler::CouldHold(const Request& request) {
  State& state = impl_->Ask();
  const auto job = state.Describe(request);
  return state.placer.EverFits(*job->form) ||
         state.placer.FitsEmpty(*job->form, state.cluster.present(), {});
}

std::optional<Amounts> Scheduler::ProportionalShare(const Role& role, std::string_view queue) {
  State& state = impl_->Ask();
  const auto form = state.forms.Intern({role}, {}, state.queues.Find(queue).setting);
  return ShareOfNode(state, *form->parts[0].shape);
}

std::optional<Explanation> Scheduler::Explain(JobId job, Time now, Detail detail) {
  const Job* found = impl_->Ask(now).Find(job);
  if (found == nullptr || !found->waiting()) return std::nullopt;
  return impl_->explainer().Explain(*found, detail);
}

DryRun Scheduler::Try(const Request& request, Time now) {
  const auto job = impl_->Ask(now).Describe(request);
  job->id = std::numeric_limits<JobId>::max();
  return impl_->explainer().Try(*job);
}

std::vector<WaitingGroup> Scheduler::WaitingGroups(Time now, size_t most) {
  const State& state = impl_->Ask(now);
  return GroupWaiting(state, impl_->explainer(), most);
}

std::vector<NodeView> Scheduler::Nodes() { return ViewNodes(impl_->Ask()); }
std::optional<NodeView> Scheduler::FindNode(std::string_view name) {
  return ViewNode(impl_->Ask(), name);
}
std::vector<QueueView> Scheduler::Queues(Time now) { return ViewQueues(impl_->Ask(now)); }
std::vector<Request> Scheduler::Waiting(std::span<const Node> nodes, size_t most,
                                        size_t most_alike) {
  return SampleWaiting(impl_->Ask(), impl_->lineup(), nodes, most, most_alike);
}

Scheduler Scheduler::Sketch(Time now) {
  Scheduler sketch;
  CopyRunning(impl_->Ask(now), sketch);
  sketch.ImportUse(ExportUse(now), now, now);
  sketch.ImportReservations(ExportReservations());
  return sketch;
}

std::vector<DecayedUse> Scheduler::ExportUse(Time now) {
  const State& state = impl_->Ask(now);
  std::vector<DecayedUse> uses;
  for (const Account* account : state.queues.accounts()) {
    if (const double seconds = state.queues.Decayed(account->meter); seconds > 0) {
      uses.push_back({account->queue->config.name, account->user, seconds});
    }
  }
  std::ranges::sort(uses, {}, [](const DecayedUse& use) { return std::tie(use.queue, use.user); });
  return uses;
}

void Scheduler::ImportUse(std::span<const DecayedUse> use, Time exported, Time now) {
  core::Queues& queues = impl_->Change(now).queues;
  for (const DecayedUse& each : use) {
    if (!std::isfinite(each.seconds) || each.seconds <= 0) continue;
    queues.AddUse(queues.Find(queues.Find(each.queue), each.user), each.seconds,
                  std::max(now - exported, Duration::zero()));
  }
}

std::vector<SavedReservation> Scheduler::ExportReservations() {
  const State& state = impl_->Ask();
  return state.imported_reservations.empty() ? SaveReservations(state)
                                             : state.imported_reservations;
}

void Scheduler::ImportReservations(std::vector<SavedReservation> reservations) {
  impl_->Change().imported_reservations = std::move(reservations);
}

void Scheduler::RecordRun(const Request& request, Duration run_time) {
  State& state = impl_->Change();
  state.predictor.Record(*state.Describe(request), run_time);
}

}  // namespace berth::core
