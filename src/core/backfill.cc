#include "core/backfill.h"

#include <algorithm>

namespace berth::core {
namespace {

constexpr Duration kNoReach{-1};

std::optional<Slots> PlaceFor(State& state, Form& form, const Applicant& applicant,
                              const Bans& bans) {
  if (!state.placer.MayFit(form)) return std::nullopt;
  AvailableRooms rooms(state.holds, applicant);
  auto slots = state.placer.Place(form, rooms, bans);
  if (!slots && !rooms.held_back() && bans.empty()) state.placer.Refuse(form);
  return slots;
}

}  // namespace

std::optional<Fit> FindFit(State& state, const Job& job, const Bans& bans, const Tier& tier) {
  Applicant applicant{.job = &job, .end = After(state.now, job.limit), .tier = tier};
  auto slots = PlaceFor(state, *job.form, applicant, bans);
  if (!slots && job.preemptible && !state.holds.reservations().empty()) {
    applicant.guest = true;
    slots = PlaceFor(state, *job.form, applicant, bans);
  }
  if (!slots || (job.form->parts.size() > 1 && !state.quotas.Allows(job, *slots, Moment::kNow))) {
    return std::nullopt;
  }
  return Fit{applicant, *std::move(slots)};
}

Backfiller::Backfiller(State& state) : state_(state) {
  for (Form* form : state.backlog.forms()) {
    if (!state.placer.MayFit(*form)) continue;
    reach_[form] = Reach(*form, kForever);
    if (!state.placer.MayFit(*form)) continue;
    for (const Line* line : form->lines) Enter(*line);
  }
}

std::optional<std::pair<Job*, Fit>> Backfiller::Next() {
  if (resumed_ != nullptr) Enter(*std::exchange(resumed_, nullptr));
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end());
    Job& job = *heap_.back().job;
    heap_.pop_back();
    if (!state_.placer.MayFit(*job.form)) continue;
    Duration& reach = reach_[job.form.get()];
    if (job.preemptible || job.limit <= reach) {
      const Admission admission = state_.quotas.Admit(job, Moment::kNow);
      if (admission.breach) continue;
      if (auto fit = FindFit(state_, job, admission.bans)) {
        if (job.line->by_age.size() > 1) resumed_ = job.line;
        return std::pair(&job, *std::move(fit));
      }
      if (job.preemptible || !admission.bans.empty()) continue;
      reach = Reach(*job.form, Below(job.limit));
    }
    Enter(*job.line);
  }
  return std::nullopt;
}

Duration Backfiller::Reach(Form& form, Duration at_most) {
  while (at_most != kNoReach && !PlaceFor(state_, form, {.end = After(state_.now, at_most)}, {})) {
    at_most = Below(at_most);
  }
  return at_most;
}

Duration Backfiller::Below(Duration limit) const {
  Duration below = kNoReach;
  for (const Reservation& reservation : state_.holds.reservations()) {
    if (reservation.slots.empty()) continue;
    const Duration length = reservation.horizon - state_.now;
    if (length < limit) below = std::max(below, length);
  }
  return below;
}

void Backfiller::Enter(const Line& line) {
  const auto& [account, form, priority, preemptible, aged] = line.kind;
  const Duration reach = preemptible ? kForever : reach_[form];
  if (reach == kNoReach) return;
  const Order order = state_.policy.order;
  Job* job = order == Order::kEasy ? line.by_age.First(reach) : line.by_length.First(reach);
  if (job == nullptr) return;
  Entrant entrant{{true, -int64_t{priority}, 0, 0, 0, job->submitted, job->id}, job};
  auto& [borrows, negated, length, queue_burden, user_burden, submitted, id] = entrant.order;
  borrows = state_.quotas.Entitle(*job).queue == nullptr;
  if (order != Order::kEasy) {
    length = ToSeconds(job->predicted) * (order == Order::kShortest ? form->size : 1);
    const QueueState* top = account->queue;
    while (top->depth > 1) top = top->parent;
    queue_burden = state_.queues.Burden(*top);
    user_burden = state_.queues.Burden(*account);
  }
  heap_.push_back(entrant);
  std::push_heap(heap_.begin(), heap_.end());
}

}  // namespace berth::core
