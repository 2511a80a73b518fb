// The part of the roster that a flush runs: it forms members into workloads, and reports those.

#include <algorithm>
#include <utility>

#include "backends/kubernetes/inventory.h"
#include "backends/kubernetes/workloads/roster.h"
#include "base/text.h"

namespace berth::backends::kubernetes {
namespace {

// Waiting for a group's resources to be free reserves nothing, so on a busy cluster it must end.
constexpr Duration kLongestAdmission = std::chrono::minutes(5);

}  // namespace

// The gang's waiting workload, or else a new one. It is no longer the gang's `minimum`.
Unit& Roster::TakeMinimum(const std::shared_ptr<Gang>& gang) {
  if (gang->minimum != nullptr) return *std::exchange(gang->minimum, nullptr);
  for (int serial = 0;; ++serial) {
    Unit& unit = UnitFor(fmt::format("{}#{}", gang->key, serial));
    if (unit.state != State::kWaiting) continue;
    unit.gang = gang;
    return unit;
  }
}

void Roster::DropMinimum(Gang& gang) {
  gang.notice.reset();
  if (gang.minimum == nullptr) return;
  Assign(*gang.minimum, {});
  Touch(*std::exchange(gang.minimum, nullptr));
}

void Roster::FormAlone(Member& member) {
  if (!IsFree(member) || !(member.holds_room() || member.waits())) return;
  Unit& unit = UnitFor(member.uid);
  Assign(unit, {&member});
  unit.gang = member.gang == nullptr ? nullptr : gangs_.at(member.gang->key);
  unit.state = member.waits() ? State::kWaiting : State::kFound;
  Touch(unit);
}

void Roster::Reform(const std::shared_ptr<Gang>& gang) {
  gang->dirty = false;
  if (gang->loose()) {
    DropMinimum(*gang);
    gang->deadline.reset();
    std::vector<Member*> members(gang->members.begin(), gang->members.end());
    std::ranges::sort(members,
                      [](const Member* a, const Member* b) { return RanksBefore(*a, *b); });
    for (Member* member : members) FormAlone(*member);
  } else {
    if (std::ranges::none_of(gang->members, &Member::holds_room) && !gang->ref.is_owner()) {
      gang->retired = 0;
    }
    Census census = TakeCensus(*gang);
    std::ranges::sort(census.placed,
                      [](const Member* a, const Member* b) { return RanksBefore(*a, *b); });
    gang->retired = census.retired;
    WatchAdmission(*gang, census);
    FormFound(gang, census);
    FormWaiting(gang, census);
    WatchMinimum(*gang, census);
    hooks_.on_reformed(*gang, census);
    anchors_[gang.get()] = std::move(census.placed);
  }
  if (gang->members.empty() && !(gang->group && gang->ref.is_pod_group()) && !gang->dirty) {
    gangs_.erase(gang->key);
  }
}

void Roster::FormFound(const std::shared_ptr<Gang>& gang, const Census& census) {
  for (Member* member : gang->members) {
    if (member->leaving()) FormAlone(*member);
  }
  std::vector<Member*> found;
  for (Member* member : census.placed) {
    if (!IsFree(*member)) continue;
    const bool waited_alone = member->unit != nullptr && member->unit->key == member->uid;
    waited_alone ? FormAlone(*member) : found.push_back(member);
  }
  if (found.empty()) return;
  Unit& unit = TakeMinimum(gang);
  Assign(unit, found);
  unit.state = State::kFound;
  Touch(unit);
}

// Members beyond the minimum are no workloads until the minimum has been bound.
void Roster::FormWaiting(const std::shared_ptr<Gang>& gang, const Census& census) {
  if (census.missing == 0) {
    DropMinimum(*gang);
    for (Member* member : census.pending) FormAlone(*member);
    return;
  }
  for (Member* member : census.pending) {
    if (member->unit != nullptr) Touch(*std::exchange(member->unit, nullptr));
  }
  const bool announced = gang->members.empty() && gang->group && gang->group->announces_pods;
  const bool owner_unread = gang->ref.is_owner() && !gang->group;
  if (census.binding > 0 || owner_unread || (census.pending.empty() && !announced)) {
    return DropMinimum(*gang);
  }
  Unit& unit = TakeMinimum(gang);
  gang->minimum = &unit;
  Assign(unit, census.chosen);
  unit.extra = std::make_unique<Terms>(MinimumTerms(*gang, census));
  Touch(unit);
}

void Roster::WatchAdmission(Gang& gang, const Census& census) {
  const bool has_room = gang.room == Room::kNow || (gang.room == Room::kLater && gang.waited_long);
  gang.admitted |= !census.placed.empty() || census.succeeded > 0;
  gang.admitted |= has_room && !census.pending.empty();
  gang.enqueued |= gang.admitted;
  if (gang.admitted || census.pending.empty() || !gang.group || !gang.group->resources) {
    gang.admission.reset();
    gang.waited_long = false;
  } else if (!gang.admission) {
    gang.admission = loop_.After(kLongestAdmission, [this, &gang] {
      gang.waited_long = true;
      Touch(gang);
    });
  }
}

void Roster::WatchMinimum(Gang& gang, const Census& census) {
  const Duration patience = TimeToMend(gang, census).value_or(Duration::zero());
  if (std::exchange(gang.patience, patience) != patience) {
    gang.deadline.reset();
    gang.overdue = false;
  }
  if (patience == Duration::zero()) return;
  if (gang.overdue && census.binding == 0) {
    gang.overdue = false;
    gang.deadline.reset();
    hooks_.abandon(
        census.placed,
        fmt::format("gang {} was below its minimum of {} for {}", Printable(gang.ref.name),
                    Count(census.minimum, "pod"), FormatDuration(patience)));
  } else if (!gang.deadline) {
    gang.deadline = loop_.After(patience, [this, &gang] {
      gang.overdue = true;
      Touch(gang);
    });
  }
}

void Roster::Report(Unit& unit) {
  internal::Event event;
  const bool waiting = unit.state == State::kWaiting;
  if (waiting) {
    std::erase_if(unit.pods, [&unit](const auto& member) {
      if (member->unit == &unit && !member->waits()) member->unit = nullptr;
      return member->unit != &unit;
    });
    if (unit.pods.empty() && (!unit.gang || unit.gang->minimum != &unit)) {
      event.set_workload_gone(unit.key);
      if (unit.fingerprint != 0) hooks_.emit(event);
      units_.erase(event.workload_gone());
      return;
    }
  } else if (std::ranges::none_of(unit.pods,
                                  [](const auto& pod) { return pod->terms != nullptr; })) {
    return;
  }
  internal::Workload& workload = *event.mutable_workload() = Describe(unit, hooks_.has_queue);
  if (std::exchange(unit.reprieved, false)) {
    workload.set_protected_(true);
    hooks_.emit(event);
    unit.fingerprint = 1;
  }
  if (!waiting) {
    workload.set_protected_(!unit.stopping && (unit.shield || hooks_.is_protected(unit)));
  } else if (const auto placed = anchors_.find(unit.gang.get()); placed != anchors_.end()) {
    KeepBeside(placed->second, hooks_.find_domain, workload);
  }
  unit.held = !workload.wait_reason().empty();
  const size_t fingerprint = std::hash<std::string>()(Canonical(workload));
  if (std::exchange(unit.fingerprint, fingerprint) != fingerprint) hooks_.emit(event);
}

}  // namespace berth::backends::kubernetes
