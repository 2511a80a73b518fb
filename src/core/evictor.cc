#include "core/evictor.h"

#include <algorithm>
#include <ranges>

namespace berth::core {
namespace {

// Lowest priority goes first, and then the least work lost.
using Value = std::tuple<int32_t, double, JobId>;

Value ValueOf(const Job& job, Time now) {
  return {job.priority, job.form->size * ToSeconds(now - job.started), ~job.id};
}

// A placement in an outlook, from which victims that it does not need are taken back.
class Trimmer {
 public:
  Trimmer(const Cluster& cluster, Outlook& outlook, Slots& slots)
      : cluster_(cluster), outlook_(outlook) {
    for (Slot& slot : slots) by_node_[slot.node].push_back(&slot);
  }

  // Spares the most valuable first. `vacated` are in the order in which they were chosen.
  std::vector<Victim> Trim(std::span<const Victim> vacated) {
    std::vector<Victim> needed;
    for (const Victim& victim : std::views::reverse(vacated)) {
      if (!Spare(*victim.job)) needed.push_back(victim);
    }
    std::ranges::reverse(needed);
    return needed;
  }

  // Leaves the outlook as it was before Trim, on the nodes of the slots.
  void Undo() {
    for (const Slot* slot : spared_) outlook_.Vacate(*slot, 1);
  }

 private:
  bool Spare(const Job& job) {
    SmallVector<const Slot*, 4> shared;
    for (const Slot& slot : job.slots) {
      if (!slot.ended && by_node_.contains(slot.node)) shared.push_back(&slot);
    }
    for (const Slot* slot : shared) outlook_.Vacate(*slot, -1);
    if (std::ranges::all_of(shared, [&](const Slot* slot) { return Reseat(slot->node); })) {
      spared_.insert(spared_.end(), shared.begin(), shared.end());
      return true;
    }
    for (const Slot* slot : shared) outlook_.Vacate(*slot, 1);
    return false;
  }

  // Picks the devices of the node's slots again, if they all still fit.
  bool Reseat(NodeId node) {
    Room room = outlook_.At(node);
    const auto& slots = by_node_.at(node);
    SmallVector<DeviceNumbers, 2> picked;
    for (const Slot* slot : slots) {
      if (!room.Fits(*slot->needs, slot->product)) return false;
      picked.push_back(room.Pick(*slot->needs, slot->product, cluster_.room(node)));
      room.Take(*slot->needs, picked.back());
    }
    for (size_t i = 0; i < slots.size(); ++i) slots[i]->devices = picked[i];
    return true;
  }

  const Cluster& cluster_;
  Outlook& outlook_;
  HashMap<NodeId, SmallVector<Slot*, 2>> by_node_;
  std::vector<const Slot*> spared_;
};

bool Among(std::span<const Victim> victims, const Job* job) {
  return std::ranges::find(victims, job, &Victim::job) != victims.end();
}

}  // namespace

bool Evictor::MayEvict(const Tier& tier) const {
  const auto lowest = state_.running.LowestPreemptiblePriority();
  return lowest && (tier.guaranteed || *lowest < tier.priority);
}

std::optional<EvictionPlan> Evictor::Plan(const Job& job, const Tier& tier,
                                          std::span<const JobId> guests) {
  std::vector<Victim> invited;
  for (const JobId id : guests) {
    Job* guest = state_.Find(id);
    if (guest != nullptr && guest->phase == Phase::kRunning) {
      invited.push_back({guest, EvictionCause::kReservation});
    }
  }
  std::ranges::sort(invited, {},
                    [&](const Victim& victim) { return ValueOf(*victim.job, state_.now); });
  const Entitlement entitlement = state_.quotas.Entitle(job);
  if (invited.empty() && !MayEvict({entitlement.queue != nullptr, job.priority}))
    return std::nullopt;

  Roster& roster = RosterFor(job, entitlement.queue);
  const auto running = std::span(roster.victims).subspan(roster.first_running);
  if (invited.empty() && roster.hopeless.contains(job.form.get())) return std::nullopt;
  std::vector<Victim> forced;
  std::optional<EvictionPlan> plan;
  if (auto admission = MakeQuota(job, running, forced)) {
    const bool plain = forced.empty() && admission->bans.empty();
    const std::array<std::span<const Victim>, 2> rosters{invited, running};
    admission->bans.Add(entitlement.bans);
    plan = MakeRoom(job, {.job = &job, .tier = tier}, admission->bans, forced, rosters);
    if (!plan && plain) roster.hopeless.insert(job.form.get());
  }
  Imagine(forced, -1);
  return plan;
}

// Shelters as much running work as each guarantee holds, the most valuable first. Whatever is left
// over would not be within the guarantee if it were evicted and came back, and so cannot evict in
// return: that is why evictions stop.
void Evictor::Survey() {
  std::vector<Usage> sheltered;
  for (const auto& queue : state_.queues.all()) {
    sheltered.push_back(queue->tally.used);
    sheltered.back().Add(queue->tally.shift, 1);
  }
  const auto count = [&](const Job& job, const Usage& usage, int sign) {
    for (const QueueState* queue = job.account->queue; queue->guaranteed; queue = queue->parent) {
      sheltered[queue->number].Add(usage, sign);
    }
  };
  std::vector<std::pair<Value, Job*>> order;
  state_.running.ForEach([&](Job& job) {
    if (!job.preemptible || job.phase != Phase::kRunning) return;
    order.emplace_back(ValueOf(job, state_.now), &job);
    if (job.account->queue->guaranteed) count(job, UsageOf(job.slots), -1);
  });
  std::ranges::sort(order);
  candidates_.emplace(order.size());
  for (size_t i = order.size(); i-- > 0;) {
    Candidate& candidate = (*candidates_)[i] = {order[i].second};
    const QueueState* queue = candidate.job->account->queue;
    const Usage usage = queue->guaranteed ? UsageOf(candidate.job->slots) : Usage();
    for (; queue->guaranteed && candidate.shelter == nullptr; queue = queue->parent) {
      if (state_.quotas.WithinGuarantee(*queue, sheltered[queue->number], usage)) {
        candidate.shelter = queue;
        count(*candidate.job, usage, 1);
      } else {
        borrowing_.insert(queue);
      }
    }
  }
}

Evictor::Roster& Evictor::RosterFor(const Job& job, const QueueState* entitled) {
  if (!candidates_) Survey();
  const QueueState* own = job.account->queue;
  const auto [entry, fresh] = rosters_.try_emplace({own, entitled, job.priority});
  Roster& roster = entry->second;
  if (fresh) {
    for (const auto& [victim, shelter] : *candidates_) {
      const bool guarded = shelter != nullptr && !shelter->Contains(own);
      if (guarded && !borrowing_.contains(shelter)) continue;
      if (entitled != nullptr && !entitled->Contains(victim->account->queue)) {
        roster.victims.push_back({victim, EvictionCause::kReclaim, guarded});
      } else if (victim->priority < job.priority) {
        roster.victims.push_back({victim, EvictionCause::kPriority, guarded});
      }
    }
    std::ranges::stable_partition(roster.victims,
                                  [](const Victim& each) { return !each.stand_in; });
  }
  while (roster.first_running < roster.victims.size() &&
         roster.victims[roster.first_running].job->phase != Phase::kRunning) {
    ++roster.first_running;
  }
  return roster;
}

// Picks victims until the job's limits admit it, and leaves them imagined gone.
std::optional<Admission> Evictor::MakeQuota(const Job& job, std::span<const Victim> roster,
                                            std::vector<Victim>& victims) {
  Admission admission = state_.quotas.Admit(job, Moment::kSettled);
  while (admission.breach) {
    const Breach& breach = *admission.breach;
    if (breach.cause == Cause::kGuaranteed || breach.needed > breach.allowed) return std::nullopt;
    const auto helpful = std::ranges::find_if(roster, [&](const Victim& victim) {
      const Account& account = *victim.job->account;
      return victim.job->phase == Phase::kRunning && !victim.stand_in &&
             breach.queue->Contains(account.queue) &&
             (breach.cause == Cause::kQueueLimit || account.user == job.account->user) &&
             state_.queues.Measure(breach.dimension, UsageOf(victim.job->slots)) > 0 &&
             !Among(victims, victim.job);
    });
    if (helpful == roster.end()) return std::nullopt;
    victims.push_back(*helpful);
    Imagine({&*helpful, 1}, 1);
    admission = state_.quotas.Admit(job, Moment::kSettled);
  }
  for (size_t i = victims.size(); i-- > 0;) {
    Imagine({&victims[i], 1}, -1);
    if (Admission without = state_.quotas.Admit(job, Moment::kSettled); !without.breach) {
      admission = std::move(without);
      victims.erase(victims.begin() + static_cast<ptrdiff_t>(i));
    } else {
      Imagine({&victims[i], 1}, 1);
    }
  }
  return admission;
}

// Whether, with all these victims gone, none of them would be within a guarantee that guards it.
bool Evictor::StandInsHold(const Job& job, std::span<const Victim> victims) {
  if (std::ranges::none_of(victims, &Victim::stand_in)) return true;
  Imagine(victims, 1);
  const bool hold = std::ranges::none_of(victims, [&](const Victim& victim) {
    const QueueState* entitled = state_.quotas.Entitle(*victim.job).queue;
    return entitled != nullptr && !entitled->Contains(job.account->queue);
  });
  Imagine(victims, -1);
  return hold;
}

void Evictor::Imagine(std::span<const Victim> victims, int sign) {
  for (const Victim& victim : victims) {
    state_.queues.CountAsStopping(*victim.job, UsageOf(victim.job->slots), sign);
  }
}

std::optional<EvictionPlan> Evictor::MakeRoom(const Job& job, const Applicant& applicant,
                                              const Bans& bans, std::span<const Victim> forced,
                                              std::span<const std::span<const Victim>> rosters) {
  const NodeSet nodes = job.form->Nodes(state_.cluster);
  Outlook outlook(state_, applicant);
  Fitter fitter(state_, *job.form, outlook, nodes, bans, Fitter::Leaning::kToFreeRoom);
  fitter.Survey(!forced.empty() || state_.quotas.Admit(job, Moment::kNow).breach.has_value());
  for (const Victim& victim : forced) fitter.Vacate(*victim.job);

  std::vector<Victim> vacated;
  bool hopeless = false;
  const auto attempt = [&](bool last) -> std::optional<EvictionPlan> {
    auto slots = fitter.Place(last);
    if (!slots) return std::nullopt;
    Trimmer trimmer(state_.cluster, outlook, *slots);
    std::vector<Victim> victims = trimmer.Trim(vacated);
    if (StandInsHold(job, victims) && state_.quotas.Allows(job, *slots, Moment::kSettled)) {
      victims.insert(victims.end(), forced.begin(), forced.end());
      return EvictionPlan{*std::move(slots), std::move(victims)};
    }
    trimmer.Undo();
    fitter.Exclude((*slots)[0].node);
    hopeless = !job.form->lone;
    return std::nullopt;
  };
  if (auto plan = attempt(false)) return plan;
  for (const auto& roster : rosters) {
    for (const Victim& victim : roster) {
      if (hopeless) return std::nullopt;
      const bool taken =
          Among(forced, victim.job) || (&roster != rosters.data() && Among(rosters[0], victim.job));
      if (victim.job->phase != Phase::kRunning || taken || !fitter.Vacate(*victim.job)) continue;
      vacated.push_back(victim);
      if (auto plan = attempt(false)) return plan;
    }
  }
  return attempt(true);
}

}  // namespace berth::core
