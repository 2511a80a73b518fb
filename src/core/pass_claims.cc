// The part of a pass for jobs that have evicted others, and wait for their room.

#include <algorithm>
#include <set>

#include "core/company.h"
#include "core/pass.h"
#include "core/reserver.h"

namespace berth::core {

// Starts the claimants whose room is free, and sends back those whose plan has fallen through.
void Pass::SettleClaims() {
  const Holds::Claims& claims = state_.holds.claims();
  for (auto next = claims.begin(); next != claims.end();) {
    const Claim& claim = *next++;
    Job& job = *claim.job;
    const bool sound = std::ranges::none_of(claim.slots,
                                            [&](const Slot& slot) {
                                              return state_.holds.Settled(slot.node).Overdrawn(
                                                  *slot.needs, slot.devices);
                                            }) &&
                       StillEligible(state_, *job.form, claim.slots) &&
                       Obeys(state_.cluster, state_.topology, *job.form, claim.slots,
                             Outlook(state_, {.job = &job}).attendance());
    FreeRooms rooms(state_.cluster);
    if (sound && !FitTogether(state_, *job.form, claim.slots, rooms)) continue;
    const Usage usage = UsageOf(claim.slots);
    state_.queues.Promise(job, usage, -1);
    const bool admitted = state_.quotas.Allows(job, claim.slots, Moment::kNow);
    const bool will_be = admitted || state_.quotas.Allows(job, claim.slots, Moment::kSettled);
    state_.queues.Promise(job, usage, 1);
    if (sound && admitted) {
      Start(job, ApplicantFor(job, state_.now), Slots(claim.slots));
    } else if (!sound || !will_be) {
      state_.LeaveLine(job);
      state_.JoinLine(job);
    }
  }
}

// A claimant need not wait for its victims if room has come free elsewhere.
void Pass::MoveClaims() {
  const Holds::Claims& claims = state_.holds.claims();
  std::set<const Form*> refused;
  for (auto next = claims.begin(); next != claims.end();) {
    const Claim& claim = *next++;
    Job& job = *claim.job;
    if (!state_.placer.MayFit(*job.form) || refused.contains(job.form.get())) continue;
    const Usage usage = UsageOf(claim.slots);
    state_.queues.Promise(job, usage, -1);
    const Admission admission = state_.quotas.Admit(job, Moment::kNow);
    auto fit = admission.breach ? std::nullopt : FindFit(state_, job, admission.bans);
    state_.queues.Promise(job, usage, 1);
    if (fit && !fit->applicant.guest) {
      if (SpareVictims(job)) Start(job, fit->applicant, std::move(fit->slots));
      WakeAt(state_.now + kMoment);
    } else if (!admission.breach) {
      refused.insert(job.form.get());
    }
  }
}

// Takes the claimant's evictions out of this plan. Returns false, and leaves them, if a later claim
// or a reservation may count on the room that they free.
bool Pass::SpareVictims(const Job& claimant) {
  const auto is_its = [&](const Eviction& each) { return each.beneficiary == claimant.id; };
  std::vector<Job*> victims;
  NodeSet freed(state_.cluster.size());
  for (const Eviction& eviction : plan_.evictions) {
    if (!is_its(eviction)) continue;
    victims.push_back(state_.Find(eviction.victim));
    for (const Slot& slot : victims.back()->slots) freed.set(slot.node);
  }
  if (victims.empty()) return true;
  const auto counts_on_them = [&](const Reservation& reservation) {
    return std::ranges::any_of(reservation.slots,
                               [&](const Slot& slot) { return freed[slot.node]; });
  };
  if (state_.holds.claims().back().job != &claimant ||
      std::ranges::any_of(state_.holds.reservations(), counts_on_them)) {
    return false;
  }
  for (Job* victim : victims) state_.Spare(*victim);
  std::erase_if(plan_.evictions, is_its);
  return true;
}

}  // namespace berth::core
