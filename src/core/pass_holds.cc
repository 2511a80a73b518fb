// The part of a pass that keeps room or quota for jobs that cannot start.

#include <algorithm>
#include <utility>

#include "core/pass.h"
#include "core/patience.h"
#include "core/reserver.h"

namespace berth::core {
namespace {

// A search for a place to reserve that ties defeated is repeated only this often, unless they
// change.
constexpr Duration kUnreservableFor = std::chrono::seconds(10);

}  // namespace

// Makes the job the first on those of `wanted` that have none, and reserves room there.
void Pass::Block(Reservation reservation, const NodeSet& wanted, const Bans& bans) {
  Job& job = *reservation.job;
  covered_.resize(state_.cluster.size());
  resting_.resize(state_.cluster.size());
  if (NodeSet open = wanted - covered_; open != reservation.nodes) {
    reservation.nodes = std::move(open);
    reservation.version = reservation.searched = 0;
  }
  if (reservation.nodes.none() || !MayReserve(reservation)) return;
  // Bans share a quota out among roles in one way, and the place that it has may do so in another.
  if (!bans.empty() &&
      (reservation.slots.empty() || !state_.quotas.Allows(job, reservation.slots, Moment::kNow)) &&
      !state_.placer.FitsEmpty(*job.form, job.form->Schedulable(state_.cluster), bans)) {
    return;
  }
  UpdateLapse(state_.policy, state_.now, reservation);
  if (reservation.lapsed) WakeAt(NextLapseChange(state_.policy, reservation));
  const NodeSet& nodes = reservation.nodes;
  if (job.form->lone || !covered_.any() || !reservation.slots.empty() ||
      state_.placer.FitsEmpty(*job.form, nodes, bans)) {
    const NodeSet patient = reservation.lapsed ? NodeSet(nodes.size()) : nodes - resting_;
    Reserve(state_, reservation, nodes, patient, bans);
  } else {
    reservation = {.job = &job, .tier = reservation.tier, .nodes = nodes};
  }
  const Policy& policy = state_.policy;
  const bool placed = !reservation.slots.empty();
  if (!placed && !reservation.lapsed && job.form->tied()) {
    // It may wait for company that never comes, so it stands in nobody's way.
    job.form->ties->unreservable_stamp = job.form->ties->Stamp(state_.cluster);
    job.form->ties->unreservable_until = state_.now + kUnreservableFor;
    return;
  }
  if (placed && reservation.start != kNever) {
    reservation.lapsed = false;
    reservation.unlimited_since = kNever;
  } else if (placed && policy.order != Order::kFcfs) {
    reservation.unlimited_since = std::min(reservation.unlimited_since, state_.now);
    WakeAt(NextLapseChange(policy, reservation));
  }
  reservation.horizon =
      reservation.start == kNever ? state_.now + policy.reservation_patience : reservation.start;
  reservation.kept = reservation.lapsed ||
                     (placed && (policy.order != Order::kShortest || state_.backlog.Overdue(job)));
  reservation.strict = policy.order == Order::kFcfs;
  // A job that is kept from reserving by another's lapse does not stand in the way either.
  if (reservation.lapsed) {
    resting_ |= reservation.nodes;
  } else if (placed || !reservation.nodes.intersects(resting_)) {
    covered_ |= reservation.nodes;
  } else {
    return;
  }
  state_.holds.AddReservation(std::move(reservation));
}

bool Pass::MayReserve(const Reservation& reservation) const {
  const Form& form = *reservation.job->form;
  return !form.tied() || !reservation.slots.empty() || reservation.lapsed ||
         state_.now >= form.ties->unreservable_until ||
         form.ties->unreservable_stamp != form.ties->Stamp(state_.cluster);
}

// Smaller jobs would otherwise take each bit of a quota that comes free, for ever. Among equals
// they may until the job has aged, since kept quota allows no backfill. Behind work with no time
// limit it lapses as a reservation does.
void Pass::KeepQuota(Job& job, const Breach& breach) {
  const Policy& policy = state_.policy;
  const bool aged = state_.backlog.Aged(job);
  const bool goes_first = state_.backlog.Overdue(job) || policy.order == Order::kFcfs ||
                          job.priority > LowestWaitingPriority();
  if (!goes_first || breach.used >= breach.allowed ||
      state_.quotas.Admit(job, Moment::kEver).breach) {
    return;
  }
  if (HeldWithNoLimit(breach)) {
    const Time since = job.submitted + (aged ? policy.ageing : Duration());
    const std::optional<Time> lapse = NextQuotaLapse(policy, since, state_.now);
    if (!lapse) return;
    WakeAt(*lapse);
  }
  state_.holds.KeepQuota(job);
}

int32_t Pass::LowestWaitingPriority() {
  if (!lowest_priority_) {
    lowest_priority_ = std::numeric_limits<int32_t>::max();
    for (const Account* account : state_.backlog.accounts()) {
      if (account->lines.empty()) continue;
      lowest_priority_ =
          std::min(*lowest_priority_, account->lines.rbegin()->second->first->priority);
    }
  }
  return *lowest_priority_;
}

bool Pass::HeldWithNoLimit(const Breach& breach) {
  const bool lent = breach.cause == Cause::kGuaranteed;
  const auto [known, fresh] = held_with_no_limit_.try_emplace(lent ? nullptr : breach.queue);
  if (!fresh) return known->second;
  bool& held = known->second;
  state_.running.ForEach([&](const Job& each) {
    held |= each.limit == kForever &&
            (lent ? !each.preemptible : breach.queue->Contains(each.account->queue));
  });
  return held;
}

}  // namespace berth::core
