#include "core/explainer.h"

#include <algorithm>
#include <set>

#include "core/backfill.h"
#include "core/diagnosis.h"

namespace berth::core {
namespace {

// Bounds the priorities that are tried as a remedy.
constexpr size_t kMostPriorities = 8;

Obstacle ObstacleOf(const Quotas& quotas, const Breach& breach, bool permanent) {
  return {.cause = breach.cause, .permanent = permanent, .quota = quotas.Describe(breach)};
}

std::optional<Obstacle> PermanentBreach(State& state, const Job& job) {
  const Admission admission = state.quotas.Admit(job, Moment::kEver);
  if (admission.breach) return ObstacleOf(state.quotas, *admission.breach, true);
  if (admission.ban_reason &&
      !state.placer.FitsEmpty(*job.form, state.cluster.present(), admission.bans)) {
    return ObstacleOf(state.quotas, *admission.ban_reason, true);
  }
  return std::nullopt;
}

// Sets aside, while it lives, the quota that is promised to a job: that does not count against it.
class OwnPromiseAside {
 public:
  OwnPromiseAside(State& state, const Job& job) : state_(state), job_(job) {
    if (job.phase == Phase::kClaiming) promised_ = UsageOf(state.holds.ClaimOf(job).slots);
    if (const Reservation* own = state.holds.ReservationOf(job)) promised_ = own->promised;
    if (state.holds.KeepsQuota(job)) promised_ = job.form->demand;
    Count(-1);
  }
  OwnPromiseAside(const OwnPromiseAside&) = delete;
  OwnPromiseAside& operator=(const OwnPromiseAside&) = delete;
  ~OwnPromiseAside() { Count(1); }

 private:
  void Count(int sign) {
    if (job_.phase == Phase::kClaiming) {
      state_.queues.Promise(job_, promised_, sign);
    } else {
      state_.queues.Reserve(job_, promised_, sign);
    }
  }

  State& state_;
  const Job& job_;
  Usage promised_;
};

}  // namespace

std::optional<Obstacle> PermanentObstacle(State& state, const Job& job) {
  auto obstacle = DiagnoseEver(state, *job.form);
  return obstacle ? obstacle : PermanentBreach(state, job);
}

Explanation Explainer::Explain(const Job& job, Detail detail) {
  Explanation explanation{.place = forecast_.PlaceOf(job)};
  for (const auto& [user, account] : job.account->queue->accounts) {
    explanation.waiting += account->waiting;
  }
  if (state_.Find(job.id) != &job) ++explanation.waiting;
  const OwnPromiseAside aside(state_, job);
  const Admission admission = state_.quotas.Admit(job, Moment::kNow);
  const Obstacle& obstacle = explanation.obstacle = FindObstacle(job, admission);
  if (job.phase == Phase::kClaiming) {
    const Claim& claim = state_.holds.ClaimOf(job);
    std::set<JobId> stopping;
    std::ranges::copy_if(claim.victims, std::inserter(stopping, stopping.end()), [&](JobId id) {
      return state_.Find(id) != nullptr && state_.Find(id)->phase == Phase::kStopping;
    });
    for (const Slot& slot : claim.slots) {
      for (const auto& [tenant, held] : state_.cluster.tenants(slot.node)) {
        if (claim.victims.empty() && tenant->phase == Phase::kStopping) stopping.insert(tenant->id);
      }
    }
    explanation.waits_for.assign(stopping.begin(), stopping.end());
  }
  if (obstacle.cause == Cause::kNone || obstacle.cause == Cause::kEvicting) {
    explanation.estimate = state_.now;
    return explanation;
  }
  if (!obstacle.permanent) explanation.estimate = forecast_.StartOf(job, admission.breach);
  if (const Reservation* own = state_.holds.ReservationOf(job)) {
    DescribeReservation(*own, explanation);
  }
  if (detail == Detail::kFull) explanation.remedies = FindRemedies(job, obstacle);
  return explanation;
}

Obstacle Explainer::Diagnose(const Job& job) {
  const OwnPromiseAside aside(state_, job);
  return FindObstacle(job, state_.quotas.Admit(job, Moment::kNow));
}

DryRun Explainer::Try(const Job& job) {
  const Admission admission = state_.quotas.Admit(job, Moment::kNow);
  if (!admission.breach) {
    if (const auto fit = FitNow(job, admission.bans)) {
      return {.replicas = PlacementsOf(state_.cluster, fit->slots)};
    }
  }
  DryRun run{.explanation = Explain(job, Detail::kFull)};
  if (run.explanation.obstacle.permanent) return run;
  if (const auto plan = evictor_.Plan(job, state_.TierOf(job), {})) {
    for (const Victim& victim : plan->victims) run.victims.push_back(victim.job->id);
    run.explanation.estimate = state_.now;
  }
  return run;
}

std::optional<Fit> Explainer::FitNow(const Job& job, const Bans& bans) {
  std::optional<Fit> fit = FindFitInTurn(state_, job, bans, state_.TierOf(job));
  // A pass lets a restarted job keep its own reservation, rather than be evicted from another's.
  const bool keeps_its_own = job.restarted && state_.holds.ReservationOf(job) != nullptr;
  return fit && fit->applicant.guest && keeps_its_own ? std::nullopt : fit;
}

Obstacle Explainer::FindObstacle(const Job& job, const Admission& admission) {
  if (job.phase == Phase::kClaiming) return {.cause = Cause::kEvicting, .fit = Shortage(job).fit};
  const auto [impossible, fresh] = impossible_.try_emplace(job.form);
  if (fresh) impossible->second = DiagnoseEver(state_, *job.form);
  if (impossible->second) return *impossible->second;
  if (admission.breach || admission.ban_reason) {
    if (auto obstacle = PermanentBreach(state_, job)) return *obstacle;
  }
  if (admission.breach) return ObstacleOf(state_.quotas, *admission.breach, false);
  if (FitNow(job, admission.bans)) return {};
  if (!state_.placer.MayFit(*job.form)) return Shortage(job);
  FreeRooms rooms(state_.cluster);
  if (const auto slots = state_.placer.Place(*job.form, rooms, admission.bans)) {
    if (const auto breach = state_.quotas.Check(job, UsageOf(*slots), Moment::kNow)) {
      return ObstacleOf(state_.quotas, *breach, false);
    }
    return BlameHold(job, *slots);
  }
  if (admission.ban_reason && state_.placer.Place(*job.form, rooms, {})) {
    return ObstacleOf(state_.quotas, *admission.ban_reason, false);
  }
  return Shortage(job);
}

// The job would fit in these slots, if their room were not kept for another.
Obstacle Explainer::BlameHold(const Job& job, const Slots& slots) {
  const Applicant applicant = ApplicantFor(job, state_.now);
  Obstacle obstacle{.cause = Cause::kReserved};
  for (const Slot& slot : slots) {
    if (const Reservation* other = state_.holds.ReservationOver(slot.node, applicant)) {
      if (other->strict) obstacle.cause = Cause::kBehind;
      obstacle.other_job = other->job->id;
      return obstacle;
    }
  }
  for (const Slot& slot : slots) {
    if (const Job* claimant = state_.holds.ClaimantOn(slot.node)) {
      obstacle.other_job = claimant->id;
      return obstacle;
    }
  }
  return Shortage(job);
}

const Obstacle& Explainer::Shortage(const Job& job) {
  const auto [entry, fresh] = shortages_.try_emplace(job.form);
  if (fresh) entry->second = DiagnoseNow(state_, *job.form);
  return entry->second;
}

void Explainer::DescribeReservation(const Reservation& reservation, Explanation& explanation) {
  if (reservation.slots.empty()) return;
  explanation.reserved = true;
  explanation.waits_for = reservation.waits_for;
  if (reservation.start == kNever) return;
  const Time start = std::max(reservation.start, state_.now);
  explanation.estimate = std::min(explanation.estimate.value_or(start), start);
  const bool shared = std::ranges::any_of(reservation.slots, [&](const Slot& slot) {
    return std::ranges::any_of(state_.cluster.tenants(slot.node), [](const Tenant& tenant) {
      return tenant.job->foreign() && !tenant.job->endless;
    });
  });
  // Backfill keeps clear of a reservation's room, but not of its relations.
  if (reservation.kept && !shared && !reservation.job->form->tied()) explanation.starts_by = start;
}

bool Explainer::WouldStart(const Job& job) {
  const Admission admission = state_.quotas.Admit(job, Moment::kNow);
  return !admission.breach && FitNow(job, admission.bans);
}

Remedies Explainer::FindRemedies(const Job& job, const Obstacle& obstacle) {
  Remedies remedies;
  Job other = job;
  other.preemptible = true;
  remedies.preemptible = !job.preemptible && WouldStart(other);
  other.preemptible = job.preemptible;

  std::set<int64_t> priorities;
  for (const Reservation& reservation : state_.holds.reservations()) {
    if (reservation.job == &job || reservation.slots.empty()) continue;
    priorities.insert(int64_t{reservation.tier.priority} + 1);
    other.limit = reservation.horizon - state_.now;
    if (other.limit > remedies.limit.value_or(Duration::zero()) && WouldStart(other)) {
      remedies.limit = other.limit;
    }
  }
  other.limit = job.limit;

  state_.running.ForEach([&](const Job& each) {
    if (each.evictable()) priorities.insert(int64_t{each.priority} + 1);
  });
  priorities.erase(priorities.begin(), priorities.upper_bound(job.priority));
  priorities.erase(int64_t{std::numeric_limits<int32_t>::max()} + 1);
  size_t tried = 0;
  for (const int64_t priority : priorities) {
    if (obstacle.permanent || ++tried > kMostPriorities) break;
    other.priority = static_cast<int32_t>(priority);
    if (WouldStart(other) || Evictor(state_).Plan(other, state_.TierOf(other), {})) {
      remedies.priority = other.priority;
      break;
    }
  }
  FindOtherForms(job, obstacle, remedies);
  return remedies;
}

void Explainer::FindOtherForms(const Job& job, const Obstacle& obstacle, Remedies& remedies) {
  const Form& form = *job.form;
  Job other = job;
  const auto starts_as = [&](const std::vector<Role>& roles, const TopologyWish& topology) {
    other.form = state_.forms.Intern(roles, topology, form.setting);
    return WouldStart(other);
  };
  std::vector<Role> roles = form.roles;
  for (Role& role : roles) role.topology.required.clear();
  remedies.without_topology =
      (roles != form.roles || !form.topology.required.empty()) && starts_as(roles, {});

  roles = form.roles;
  Role& role = roles[obstacle.fit.role];
  const FitFacts& fit = obstacle.fit;
  role.count = fit.level.empty() ? fit.replicas_fitting : fit.best_domain_replicas;
  if (role.count > 0 && role.count < fit.replicas && starts_as(roles, form.topology)) {
    remedies.replicas = role.count;
  }

  role = form.roles[fit.role];
  Shape& shape = *form.parts[fit.role].shape;
  const Cluster& cluster = state_.cluster;
  for (ProductId product = 0; product < std::ssize(cluster.products()); ++product) {
    if (shape.Preference(cluster, product) != Shape::kUnwanted) continue;
    role.gpu_types = {cluster.products()[product]};
    if (starts_as(roles, form.topology)) remedies.gpu_products.push_back(role.gpu_types[0]);
  }
}

}  // namespace berth::core
