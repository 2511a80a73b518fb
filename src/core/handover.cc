#include "core/handover.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace berth::core {
namespace {

std::optional<Time> UnlessNever(Time time) {
  return time == kNever ? std::nullopt : std::optional(time);
}

// Empty unless the nodes and devices are there, and are as many as the form needs. The order in
// which replicas meet their relations is not saved, so a form that has any must search afresh.
Slots RestorePlace(const Cluster& cluster, const Form& form, const std::vector<Placement>& place) {
  if (form.tied() || std::ssize(place) != form.replicas) return {};
  Slots slots;
  for (int role = 0; role < std::ssize(form.parts); ++role) {
    const Needs& needs = form.parts[role].shape->needs;
    for (int i = 0; i < form.parts[role].count; ++i) {
      const Placement& placement = place[slots.size()];
      const std::optional<NodeId> node = cluster.Find(placement.node);
      if (!node || std::ssize(placement.devices) != needs.devices) return {};
      Slot& slot = slots.emplace_back(Slot{.needs = &needs, .node = *node, .role = role});
      const auto& devices = cluster.room(*node).devices;
      for (const int number : placement.devices) {
        if (number < 0 || number >= std::ssize(devices)) return {};
        slot.devices.push_back(number);
        slot.product = devices[number].product;
      }
    }
  }
  return slots;
}

// The nodes on which each job is first would be a long list to save. Any division of them keeps
// the promises, as long as each has its own place. Restarted jobs get what the others leave.
void DivideNodes(const Cluster& cluster, Holds::Reservations& reservations) {
  NodeSet taken(cluster.size());
  for (const Reservation& each : reservations) {
    for (const Slot& slot : each.slots) taken.set(slot.node);
  }
  for (const bool restarted : {false, true}) {
    for (Reservation& each : reservations) {
      if (each.job->restarted != restarted) continue;
      each.nodes = each.job->form->Nodes(cluster) - taken;
      for (const Slot& slot : each.slots) each.nodes.set(slot.node);
      if (!each.lapsed) taken |= each.nodes;
    }
  }
}

}  // namespace

std::vector<SavedReservation> SaveReservations(const State& state) {
  std::vector<SavedReservation> saved;
  for (const Reservation& each : state.holds.reservations()) {
    if (!each.kept) continue;
    saved.push_back({.job = each.job->id,
                     .guaranteed = each.tier.guaranteed,
                     .place = PlacementsOf(state.cluster, each.slots),
                     .start = UnlessNever(each.start),
                     .unlimited_since = UnlessNever(each.unlimited_since),
                     .lapses = each.job->lapses,
                     .lapsed = each.lapsed});
  }
  return saved;
}

Holds::Reservations RestoreReservations(State& state, const std::vector<SavedReservation>& saved) {
  Holds::Reservations reservations;
  for (const SavedReservation& each : saved) {
    Job* job = state.Find(each.job);
    if (job == nullptr || job->line == nullptr) continue;
    job->lapses = std::clamp<int>(each.lapses, 0, std::numeric_limits<uint8_t>::max());
    Slots slots = RestorePlace(state.cluster, *job->form, each.place);
    const Time start = slots.empty() ? kNever : each.start.value_or(kNever);
    reservations.push_back(
        {.job = job,
         .tier = job->repairs ? kRepairTier : Tier{each.guaranteed, job->priority},
         .slots = std::move(slots),
         .start = start,
         .horizon = start == kNever ? state.now + state.policy.reservation_patience : start,
         .strict = state.policy.order == Order::kFcfs,
         .kept = true,
         .unlimited_since = each.unlimited_since.value_or(kNever),
         .lapsed = each.lapsed && each.unlimited_since});
  }
  DivideNodes(state.cluster, reservations);
  return reservations;
}

}  // namespace berth::core
