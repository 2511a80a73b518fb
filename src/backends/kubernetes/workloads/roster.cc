#include "backends/kubernetes/workloads/roster.h"

#include <algorithm>
#include <utility>

#include "backends/kubernetes/inventory.h"
#include "backends/kubernetes/workloads/dialects.h"

namespace berth::backends::kubernetes {
namespace {

// Reforming a gang takes time for each member, so the changes to a large one are gathered longer.
constexpr Duration kDelayPerMember = std::chrono::microseconds(50);

std::string TotalOf(const std::optional<Group>& group) {
  return group && group->resources ? Canonical(*group->resources) : "";
}

template <typename Map>
auto* Find(const Map& map, std::string_view key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : found->second.get();
}

}  // namespace

Roster::Roster(Loop& loop, Hooks hooks) : loop_(loop), hooks_(std::move(hooks)) {}

Member* Roster::FindMember(std::string_view uid) const { return Find(members_, uid); }

Unit* Roster::FindUnit(std::string_view key) const { return Find(units_, key); }

void Roster::ForEachMember(const std::function<void(Member&)>& visit) const {
  for (const auto& [uid, member] : members_) visit(*member);
}

Member& Roster::Add(std::string uid) {
  auto member = std::make_shared<Member>();
  member->uid = std::move(uid);
  return *members_.emplace(member->uid, member).first->second;
}

void Roster::Enlist(Member& member, const std::optional<GangRef>& ref) {
  const bool moves = member.gang == nullptr ? ref.has_value() : member.gang->ref != ref;
  if (moves && IsFree(member)) {
    Leave(member);
    if (ref) {
      member.gang = GangFor(*ref).get();
      member.gang->members.insert(&member);
    }
    Touch(member);
  }
  if (member.gang != nullptr && member.standing.insists && !member.gang->insisted) {
    member.gang->insisted = true;
    Touch(*member.gang);
  }
}

void Roster::Touch(Member& member) {
  if (member.gang != nullptr && !member.gang->loose()) {
    Touch(*member.gang);
  } else if (!std::exchange(member.dirty, true)) {
    dirty_members_.push_back(member.shared_from_this());
    hooks_.want_flush(Duration::zero());
  }
  if (member.unit != nullptr) Touch(*member.unit);
}

void Roster::Remove(Member& member) {
  member.gone = true;
  if (member.gang != nullptr && member.phase == Member::Phase::kSucceeded) ++member.gang->retired;
  Touch(member);
  Leave(member);
  members_.erase(members_.find(member.uid));
}

void Roster::SetGroup(const GangRef& ref, std::optional<Group> group) {
  Gang& gang = *GangFor(ref);
  if (!group || ref.is_pod_group()) {
    const bool same_object =
        group && gang.group && group->terms.create_micros() == gang.group->terms.create_micros();
    gang.enqueued = group && (group->enqueued || (same_object && gang.enqueued));
    gang.admitted &= same_object;
    if (TotalOf(group) != TotalOf(gang.group)) gang.room = Room::kNone;
  }
  gang.group = std::move(group);
  Touch(gang);
  for (const Member* member : gang.members) {
    if (member->unit != nullptr) Touch(*member->unit);
  }
}

void Roster::SetRoom(Gang& gang, Room room) {
  if (!gang.group || !gang.group->terms.wait_reason().empty()) return;
  const bool enqueued = gang.enqueued || room != Room::kNone;
  // Any other verdict is about its pods.
  if (gang.minimum == nullptr || !gang.minimum->extra || gang.minimum->extra->roles().empty()) {
    room = gang.room;
  }
  if (enqueued == gang.enqueued && room == gang.room) return;
  gang.enqueued = enqueued;
  gang.room = room;
  Touch(gang);
}

void Roster::Flush() {
  // Abandoning a gang touches it again.
  while (!dirty_gangs_.empty()) {
    for (const auto& gang : std::exchange(dirty_gangs_, {})) Reform(gang);
  }
  for (const auto& member : std::exchange(dirty_members_, {})) {
    member->dirty = false;
    if (member->gang == nullptr || member->gang->loose()) FormAlone(*member);
  }
  for (const auto& unit : std::exchange(dirty_units_, {})) {
    unit->dirty = false;
    if (FindUnit(unit->key) == unit.get()) Report(*unit);
  }
  if (!anchors_.empty()) anchors_ = {};
}

void Roster::Defer() {
  for (auto& member : std::exchange(dirty_members_, {})) {
    member->unit == nullptr ? deferred_members_.push_back(std::move(member))
                            : dirty_members_.push_back(std::move(member));
  }
  for (auto& gang : std::exchange(dirty_gangs_, {})) {
    const bool is_new =
        gang->minimum == nullptr && std::ranges::none_of(gang->members, &Member::unit);
    is_new ? deferred_gangs_.push_back(std::move(gang)) : dirty_gangs_.push_back(std::move(gang));
  }
}

bool Roster::Resume(int64_t members) {
  for (; members > 0 && !deferred_gangs_.empty(); deferred_gangs_.pop_front()) {
    members -= std::ssize(deferred_gangs_.front()->members) + 1;
    dirty_gangs_.push_back(std::move(deferred_gangs_.front()));
  }
  for (; members > 0 && !deferred_members_.empty(); deferred_members_.pop_front(), --members) {
    dirty_members_.push_back(std::move(deferred_members_.front()));
  }
  return deferred_gangs_.empty() && deferred_members_.empty();
}

bool Roster::IsAsPlanned(const internal::Start& start) const {
  const Unit* unit = FindUnit(start.workload());
  if (unit == nullptr || unit->state != State::kWaiting || unit->held) return false;
  return std::ssize(unit->pods) == start.replicas_size() &&
         std::ranges::all_of(start.replicas(), [this, unit](const auto& replica) {
           const Member* member = FindMember(replica.pod().uid());
           return member != nullptr && member->unit == unit;
         });
}

Unit& Roster::Claim(const internal::Start& start) {
  Unit& unit = UnitFor(start.workload());
  std::vector<std::shared_ptr<Member>> stand_ins;
  std::vector<Member*> pods;
  for (const internal::Start::Replica& replica : start.replicas()) {
    Member* member = FindMember(replica.pod().uid());
    if (member == nullptr || (!IsFree(*member) && member->unit != &unit)) {
      member = stand_ins.emplace_back(std::make_shared<Member>()).get();
      member->gone = true;
    }
    member->replica = pods.size();
    pods.push_back(member);
    if (member->gang != nullptr && !unit.gang) unit.gang = gangs_.at(member->gang->key);
  }
  if (unit.gang && unit.gang->minimum == &unit) {
    unit.gang->minimum = nullptr;
    unit.gang->notice.reset();
  }
  Assign(unit, pods);
  unit.state = State::kStarted;
  unit.job = start.key().job();
  unit.extra.reset();
  if (unit.fingerprint == 0) Touch(unit);
  return unit;
}

void Roster::ReportAgain(const std::string& key) {
  Unit& unit = UnitFor(key);
  unit.fingerprint = 1;
  Touch(unit);
  if (unit.gang && !unit.gang->loose()) Touch(*GangFor(unit.gang->ref));
}

void Roster::Release(Unit& unit) {
  unit.state = State::kWaiting;
  unit.job = 0;
  unit.stopping = unit.reprieved = false;
  for (const auto& member : unit.pods) Touch(*member);
  const bool alone = unit.key == unit.pods.front()->uid;
  if (!alone) {
    Assign(unit, {});
    if (unit.gang) unit.gang = GangFor(unit.gang->ref);
    if (unit.gang && unit.gang->minimum == nullptr) {
      unit.gang->minimum = &unit;
      Touch(*unit.gang);
    }
  }
  ReportAgain(unit.key);
}

void Roster::Finish(Unit& unit) {
  Assign(unit, {});
  units_.erase(units_.find(unit.key));
}

const std::shared_ptr<Gang>& Roster::GangFor(const GangRef& ref) {
  std::string key = GangKey(ref);
  if (const auto found = gangs_.find(key); found != gangs_.end()) return found->second;
  auto gang = std::make_shared<Gang>(Gang{.ref = ref, .key = std::move(key)});
  return gangs_.emplace(gang->key, gang).first->second;
}

Unit& Roster::UnitFor(const std::string& key) {
  if (Unit* unit = FindUnit(key)) return *unit;
  auto unit = std::make_shared<Unit>(Unit{.key = key});
  return *units_.emplace(unit->key, unit).first->second;
}

void Roster::Touch(Gang& gang) {
  if (std::exchange(gang.dirty, true)) return;
  dirty_gangs_.push_back(gangs_.at(gang.key));
  hooks_.want_flush(kDelayPerMember * std::ssize(gang.members));
}

void Roster::Touch(Unit& unit) {
  if (std::exchange(unit.dirty, true)) return;
  dirty_units_.push_back(units_.at(unit.key));
  hooks_.want_flush(kDelayPerMember * std::ssize(unit.pods));
}

void Roster::Leave(Member& member) {
  Gang* gang = std::exchange(member.gang, nullptr);
  if (gang == nullptr) return;
  gang->members.erase(&member);
  if (!gang->loose() || gang->members.empty()) Touch(*gang);
}

// A pod's former unit drops it when that is next reported.
void Roster::Assign(Unit& unit, const std::vector<Member*>& pods) {
  std::vector<std::shared_ptr<Member>> before = std::exchange(unit.pods, {});
  for (const auto& member : before) {
    if (member->unit == &unit) member->unit = nullptr;
  }
  unit.pods.reserve(pods.size());
  for (Member* member : pods) {
    if (member->unit != nullptr) Touch(*member->unit);
    member->unit = &unit;
    unit.pods.push_back(member->shared_from_this());
  }
}

}  // namespace berth::backends::kubernetes
