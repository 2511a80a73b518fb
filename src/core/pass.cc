#include "core/pass.h"

#include <algorithm>
#include <utility>

#include "core/reserver.h"

namespace berth::core {
namespace {

// The schedulable nodes that could hold one of the form's replicas on a product that is not banned.
NodeSet NodesUnder(const Cluster& cluster, const Form& form, const Bans& bans) {
  if (bans.empty()) return form.Nodes(cluster);
  NodeSet nodes(cluster.size());
  for (int role = 0; role < std::ssize(form.parts); ++role) {
    Shape& shape = *form.parts[role].shape;
    ForEachNode(shape.Nodes(cluster), [&](NodeId node) {
      for (const ProductId product : shape.ProductsIn(cluster, cluster.empty_room(node))) {
        if (!bans.Has(role, product)) nodes.set(node);
      }
    });
  }
  return nodes &= form.Schedulable(cluster);
}

// Quota that is kept for one job must not cost another its promise, unless it has a higher
// priority. This sets such quota aside while it lives.
class KeptQuotaAside {
 public:
  KeptQuotaAside(State& state, const Reservation* own) : queues_(state.queues) {
    if (own == nullptr || !own->has_promise()) return;
    for (const Job* job : state.holds.keeping_quota()) {
      if (job->priority <= own->job->priority) jobs_.push_back(job);
    }
    Count(-1);
  }
  KeptQuotaAside(const KeptQuotaAside&) = delete;
  KeptQuotaAside& operator=(const KeptQuotaAside&) = delete;
  ~KeptQuotaAside() { Count(1); }

 private:
  void Count(int sign) {
    for (const Job* job : jobs_) queues_.Reserve(*job, job->form->demand, sign);
  }

  Queues& queues_;
  std::vector<const Job*> jobs_;
};

}  // namespace

Plan Pass::Run() {
  ++state_.passes;
  state_.least_to_pass.clear();
  state_.scorer.Learn();
  docket_.Recall();
  SettleClaims();
  if (state_.waiting_repairs > 0) Repair();
  const bool all_seen = (!state_.queues.has_guarantees() || TakeTurns(true)) && TakeTurns(false);
  while (docket_.NextTier()) ResumeReservation();
  MoveClaims();
  if ((blocked_ || !all_seen) && state_.policy.order != Order::kFcfs) Backfill();
  WakeAt(state_.backlog.NextAgeing());
  // What has started may be the company that a job before it lacked.
  if (started_carriers_ && std::ranges::any_of(state_.backlog.forms(), [&](Form* form) {
        return form->tied() && state_.placer.MayFit(*form);
      })) {
    WakeAt(state_.now + kMoment);
  }
  // A reservation may have kept room or quota before its turn, and given them up in it. Backfill
  // does not make up for that: fcfs has none, and it counts a job's own reservation against it.
  if (blocked_ && docket_.InterimHasMoved()) WakeAt(state_.now + kMoment);
  return std::move(plan_);
}

// They stand first in the order, and go before guaranteed work and reservations too.
void Pass::Repair() {
  lineup_.Reset(false);
  for (Job* job = lineup_.Peek(); job != nullptr && job->repairs; job = lineup_.Peek()) {
    if (!TakeTurn(*job, kRepairTier)) lineup_.Skip();
  }
}

bool Pass::TakeTurns(bool guaranteed) {
  lineup_.Reset(guaranteed);
  while (Job* job = lineup_.Peek()) {
    if (job->repairs) {
      lineup_.Skip();
      continue;
    }
    const Tier tier{guaranteed, job->priority};
    const std::optional<Tier> kept = docket_.NextTier();
    if (job->restarted ? kept > tier : kept >= tier) {
      ResumeReservation();
      continue;
    }
    if (guaranteed && !HasGuaranteedTurn(*job)) {
      lineup_.Skip();
    } else if (!TakeTurn(*job, tier)) {
      lineup_.Skip();
      if (!OthersMayAct(tier)) return false;
    }
  }
  return true;
}

// A queue's small jobs are always within its guarantee before its large one is. Those that the
// large one outranks take their ordinary turn instead, after it.
bool Pass::HasGuaranteedTurn(Job& job) {
  const QueueState* queue = state_.quotas.Entitle(job).queue;
  if (queue == nullptr) {
    const QueueState* alone = state_.quotas.Entitle(job, Moment::kEver).queue;
    if (alone != nullptr && !state_.least_to_pass.contains(alone) &&
        state_.placer.EverFits(*job.form) && !state_.quotas.Admit(job, Moment::kEver).breach) {
      state_.least_to_pass[alone] = int64_t{job.priority} + (state_.backlog.Overdue(job) ? 1 : 0);
    }
  }
  return state_.MayUseGuarantee(job, queue);
}

// Whether a later job could still evict, or be the first on some node.
bool Pass::OthersMayAct(const Tier& tier) {
  if (covered_.empty() || evictor_.MayEvict(tier)) return true;
  const NodeSet open = state_.cluster.schedulable() - covered_;
  if (open.none()) return false;
  const std::vector<Form*>& forms = state_.backlog.forms();
  for (; closed_forms_ < forms.size(); ++closed_forms_) {
    Form& form = *forms[closed_forms_];
    const auto reaches = [&](const Form::Part& part) {
      return part.shape->Nodes(state_.cluster).intersects(open);
    };
    if (std::ranges::any_of(form.parts, reaches) && state_.placer.EverFits(form)) return true;
  }
  return false;
}

// A reservation's job goes before all others of its tier, except those that were restarted.
void Pass::ResumeReservation() {
  const Tier tier = docket_.NextTier().value_or(Tier());
  Job& job = docket_.Call();
  if (job.line != nullptr) TakeTurn(job, tier);
  docket_.Take(job);
}

bool Pass::TakeTurn(Job& job, const Tier& tier) {
  if (state_.holds.ReservationOf(job) != nullptr || state_.holds.KeepsQuota(job)) return false;
  if (!job.restarted) return Act(job, tier, true);
  if (FitsOnlyAsGuest(job, tier)) {
    // Its hosts might evict it at once, so they have their turn first, and nobody else does.
    while (docket_.NextTier() >= tier) ResumeReservation();
    return job.line == nullptr ||
           (state_.holds.ReservationOf(job) == nullptr && Act(job, tier, true));
  }
  // The reservations that it passes keep their promises, but gain nothing from the room it freed.
  Docket::Interim passed(docket_);
  NodeSet theirs = passed.AddPromises(job, tier);
  covered_.resize(theirs.size());
  theirs -= covered_;
  covered_ |= theirs;
  const bool left = Act(job, tier, passed.empty());
  covered_ -= theirs;
  return left;
}

bool Pass::FitsOnlyAsGuest(const Job& job, const Tier& tier) {
  if (!job.preemptible || docket_.Find(job) != nullptr) return false;
  Docket::Interim passed(docket_);
  passed.AddPromises(job, tier);
  const Admission admission = state_.quotas.Admit(job, Moment::kNow);
  if (passed.empty() || admission.breach) return false;
  const std::optional<Fit> fit = FindFit(state_, job, admission.bans);
  return fit && fit->applicant.guest;
}

bool Pass::Act(Job& job, const Tier& tier, bool may_be_guest) {
  const Reservation* own = docket_.Find(job);
  const KeptQuotaAside aside(state_, own);
  Admission admission = state_.quotas.Admit(job, Moment::kNow);
  Bans unranked = ProductsBeyondRank(state_, job, tier);
  bool awaits_hosts = false;
  if (!admission.breach) {
    auto fit = FindStart(job, tier, admission.bans, !unranked.empty());
    awaits_hosts = fit && fit->applicant.guest && !may_be_guest;
    if (awaits_hosts) fit.reset();
    if (!fit && own != nullptr) fit = FitAsReserved(*own);
    if (fit) {
      Start(job, fit->applicant, std::move(fit->slots));
      return true;
    }
  }
  blocked_ = true;
  if (!state_.placer.EverFits(*job.form)) return false;
  if (!awaits_hosts && TryEvict(job)) return true;
  if (admission.breach) {
    KeepQuota(job, *admission.breach);
    return false;
  }
  // A promise that it has on other products stands, at the rank at which it was made.
  const auto beyond = [&](const Slot& slot) { return unranked.Has(slot.role, slot.product); };
  if (own != nullptr && own->has_promise() && std::ranges::any_of(own->slots, beyond)) {
    if (own->tier < tier) return false;
    unranked = {};
  }
  admission.bans.Add(unranked);
  Reservation reservation = docket_.Take(job);
  reservation.tier = tier;
  Block(std::move(reservation), NodesUnder(state_.cluster, *job.form, unranked), admission.bans);
  return false;
}

std::optional<Fit> Pass::FindStart(const Job& job, const Tier& tier, const Bans& bans,
                                   bool narrowed) {
  if (!narrowed) return FindFit(state_, job, bans);
  Docket::Interim later(docket_);
  later.AddAllBut(job);
  return FindFitInTurn(state_, job, bans, tier);
}

// Placing several roles may miss a way that it found before.
std::optional<Fit> Pass::FitAsReserved(const Reservation& own) {
  const Job& job = *own.job;
  if (job.form->parts.size() == 1 || own.slots.empty()) return std::nullopt;
  Fit fit{ApplicantFor(job, state_.now), own.slots};
  AvailableRooms rooms(state_.holds, fit.applicant);
  const bool fits = StillEligible(state_, *job.form, fit.slots) &&
                    FitTogether(state_, *job.form, fit.slots, rooms) &&
                    state_.quotas.Allows(job, fit.slots, Moment::kNow);
  return fits ? std::optional(std::move(fit)) : std::nullopt;
}

bool Pass::TryEvict(Job& job) {
  auto plan = evictor_.Plan(job, {}, state_.holds.GuestsOf(job.id));
  if (!plan) return false;
  const auto just_started = [&](const Victim& victim) {
    return victim.job->start_pass == state_.passes;
  };
  if (std::ranges::any_of(plan->victims, just_started)) {
    WakeAt(state_.now + kMoment);
    return false;
  }
  std::vector<JobId> victims;
  for (const Victim& victim : plan->victims) {
    state_.Stop(*victim.job);
    victims.push_back(victim.job->id);
    plan_.evictions.push_back({victim.job->id, victim.cause, job.id});
  }
  state_.holds.Deduct({.job = &job}, plan->slots, 0);
  state_.MakeClaim(job, std::move(plan->slots), std::move(victims));
  closed_forms_ = 0;
  return true;
}

void Pass::Backfill() {
  Backfiller backfiller(state_);
  while (auto next = backfiller.Next()) {
    Start(*next->first, next->second.applicant, std::move(next->second.slots));
  }
}

void Pass::Start(Job& job, const Applicant& applicant, Slots&& slots) {
  const uint64_t version = state_.cluster.version();
  state_.LeaveLine(job);
  closed_forms_ = 0;
  job.start_pass = state_.passes;
  started_carriers_ |= job.form->ties != nullptr;
  if (blocked_ || job.guessed) state_.Predict(job);
  state_.Run(job, std::move(slots), state_.now);
  state_.holds.Deduct(applicant, job.slots, version);
  state_.holds.ForgetHost(job.id);
  plan_.starts.push_back({job.id, PlacementsOf(state_.cluster, job.slots),
                          applicant.guest ? state_.holds.HostsOf(job.id) : std::vector<JobId>()});
}

void Pass::WakeAt(Time time) {
  if (time != kNever) plan_.next_pass = std::min(plan_.next_pass.value_or(kNever), time);
}

}  // namespace berth::core
