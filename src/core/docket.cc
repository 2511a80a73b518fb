#include "core/docket.h"

#include <algorithm>

#include "core/handover.h"
#include "core/reserver.h"

namespace berth::core {

Docket::Interim::~Interim() {
  for (const Job* job : jobs_) docket_.state_.holds.DropReservation(*job);
}

NodeSet Docket::Interim::AddPromises(const Job& job, const Tier& tier) {
  NodeSet nodes(docket_.state_.cluster.size());
  for (Reservation& each : docket_.kept_) {
    if (each.tier < tier || each.job == &job || !each.has_promise()) continue;
    each.nodes.resize(nodes.size());
    if (Add(each, false)) nodes |= each.nodes;
  }
  return nodes;
}

void Docket::Interim::AddAllBut(const Job& job) {
  for (const std::vector<Reservation>* list : {&docket_.kept_, &docket_.movable_}) {
    for (const Reservation& each : *list) {
      if (each.job != &job) Add(each, each.strict);
    }
  }
}

bool Docket::Interim::Add(const Reservation& reservation, bool strict) {
  State& state = docket_.state_;
  const Job& job = *reservation.job;
  if (job.line == nullptr || state.holds.ReservationOf(job) != nullptr) return false;
  std::optional<Reservation> standing = AsItStands(state, reservation);
  if (!standing) return false;
  standing->strict = strict;
  state.holds.AddReservation(*std::move(standing));
  jobs_.push_back(&job);
  docket_.interims_.emplace_back(&job, reservation.nodes);
  return true;
}

void Docket::Recall() {
  Holds::Reservations reservations = state_.holds.TakeReservations();
  if (!state_.imported_reservations.empty() && state_.cluster.present().any()) {
    reservations.splice(
        reservations.end(),
        RestoreReservations(state_, std::exchange(state_.imported_reservations, {})));
  }
  // One that has lapsed must not take the nodes of one that was made meanwhile.
  const auto turn = [](const Reservation& each) { return std::pair(each.tier, !each.lapsed); };
  for (Reservation& reservation : reservations) {
    std::vector<Reservation>& list = reservation.kept ? kept_ : movable_;
    const auto place = std::ranges::lower_bound(list, turn(reservation), {}, turn);
    list.insert(place, std::move(reservation));
  }
}

Job& Docket::Call() {
  movable_.push_back(std::move(kept_.back()));
  kept_.pop_back();
  return *movable_.back().job;
}

const Reservation* Docket::Find(const Job& job) const {
  for (const std::vector<Reservation>* list : {&kept_, &movable_}) {
    const auto found = std::ranges::find(*list, &job, &Reservation::job);
    if (found != list->end()) return &*found;
  }
  return nullptr;
}

Reservation Docket::Take(Job& job) {
  for (std::vector<Reservation>* list : {&kept_, &movable_}) {
    const auto found = std::ranges::find(*list, &job, &Reservation::job);
    if (found == list->end()) continue;
    Reservation reservation = std::move(*found);
    list->erase(found);
    return reservation;
  }
  return {.job = &job};
}

bool Docket::InterimHasMoved() const {
  return std::ranges::any_of(interims_, [&](const auto& interim) {
    const Reservation* reservation = state_.holds.ReservationOf(*interim.first);
    return reservation == nullptr || reservation->nodes != interim.second;
  });
}

}  // namespace berth::core
