#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backends/kubernetes/workloads/description.h"
#include "backends/kubernetes/workloads/model.h"
#include "backends/kubernetes/workloads/quorum.h"
#include "control/backend.h"

namespace berth::backends::kubernetes {

// Forms members into workloads, and reports those. A change only marks what it affects; Flush then
// works out from the members' present state what the workloads are, so that the order of changes
// does not matter. It does no I/O.
class Roster {
 public:
  // All but `want_flush` are called only from Flush.
  struct Hooks {
    control::Backend::EventSink emit;
    // Flush should be called within this time, which is longer the more it would cost.
    std::function<void(Duration)> want_flush;
    std::function<void(Gang&, const Census&)> on_reformed;
    // The gang has been below its minimum for too long: stop these members.
    std::function<void(const std::vector<Member*>&, const std::string& message)> abandon;
    std::function<bool(const Unit&)> is_protected;
    HasQueue has_queue;
    FindDomain find_domain;
  };

  Roster(Loop& loop, Hooks hooks);

  Member* FindMember(std::string_view uid) const;
  Unit* FindUnit(std::string_view key) const;
  void ForEachMember(const std::function<void(Member&)>& visit) const;

  // The caller fills it in, and touches it.
  Member& Add(std::string uid);
  // Moves it to this gang, or to none. One that is bound or started stays in the gang that it has.
  void Enlist(Member& member, const std::optional<GangRef>& ref);
  // Says that it has changed.
  void Touch(Member& member);
  void Touch(Unit& unit);
  void Remove(Member& member);
  void SetGroup(const GangRef& ref, std::optional<Group> group);
  // What the controller has found for its minimum.
  void SetRoom(Gang& gang, Room room);

  void Flush();
  // Keeps what is not part of any workload yet from being flushed, until Resume.
  void Defer();
  // Lets about this many of those members go. False if more are left.
  bool Resume(int64_t members);

  // Whether the Start is for a workload that is still free to start, with just those pods.
  bool IsAsPlanned(const internal::Start& start) const;
  // Gives the unit the Start's pods, in order. Those that are not known are there as gone.
  Unit& Claim(const internal::Start& start);
  // The controller has gone back to an earlier description of the workload, if there is one.
  void ReportAgain(const std::string& key);
  // Its start was withdrawn: its pods are formed into workloads afresh.
  void Release(Unit& unit);
  // All its pods have ended. Destroys it.
  void Finish(Unit& unit);

 private:
  using State = Unit::State;

  // No job that the controller counts as running has it.
  static bool IsFree(const Member& member) {
    return member.unit == nullptr || member.unit->state == State::kWaiting;
  }

  const std::shared_ptr<Gang>& GangFor(const GangRef& ref);
  Unit& UnitFor(const std::string& key);
  Unit& TakeMinimum(const std::shared_ptr<Gang>& gang);
  void Touch(Gang& gang);
  void Leave(Member& member);
  void Assign(Unit& unit, const std::vector<Member*>& pods);
  void DropMinimum(Gang& gang);
  void FormAlone(Member& member);
  void Reform(const std::shared_ptr<Gang>& gang);
  void FormFound(const std::shared_ptr<Gang>& gang, const Census& census);
  void FormWaiting(const std::shared_ptr<Gang>& gang, const Census& census);
  void WatchAdmission(Gang& gang, const Census& census);
  void WatchMinimum(Gang& gang, const Census& census);
  void Report(Unit& unit);

  Loop& loop_;
  const Hooks hooks_;
  // The keys are views of what the values hold.
  std::unordered_map<std::string_view, std::shared_ptr<Member>> members_;
  std::unordered_map<std::string_view, std::shared_ptr<Gang>> gangs_;
  std::unordered_map<std::string_view, std::shared_ptr<Unit>> units_;

  std::vector<std::shared_ptr<Member>> dirty_members_;
  std::vector<std::shared_ptr<Gang>> dirty_gangs_;
  std::vector<std::shared_ptr<Unit>> dirty_units_;
  std::deque<std::shared_ptr<Member>> deferred_members_;
  std::deque<std::shared_ptr<Gang>> deferred_gangs_;
  // During a flush: the placed members of the gangs that were reformed, by rank.
  std::unordered_map<const Gang*, std::vector<Member*>> anchors_;
};

}  // namespace berth::backends::kubernetes
