#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "control/pools/pools.h"
#include "sizer/growth.h"
#include "sizer/health.h"
#include "sizer/machine_labels.h"
#include "sizer/machine_shape.h"
#include "sizer/machines.h"
#include "sizer/stock.h"

namespace berth::sizer {

// Matches one pool's machines with its nodes, and decides which come and go. A review calls
// Observe, Offer and Resize in that order, without returning to the loop in between: so a node that
// was seen idle is closed before anything can start there.
class SizedPool {
 public:
  // `pools` and `health` outlive it.
  SizedPool(const std::string& name, Machines::Parts parts, control::Pools& pools, Health& health);

  void Configure(const SizingSettings& settings, std::unique_ptr<Provider> provider,
                 Rendezvous rendezvous);

  // Notes which machines have come up, and removes those that never will or are lost.
  Symptoms Observe(Agenda& agenda);
  void Offer(Situation& situation, Agenda& agenda);
  void Resize(const Growth& growth, Agenda& agenda);

  int Pending() const;
  int Headroom() const;
  Machines& machines() { return machines_; }
  const Machines& machines() const { return machines_; }
  MachineLabels& labels() { return labels_; }

 private:
  // One list may be wrong, or behind.
  static constexpr int kMissesToVanish = 3;

  control::PoolNode* FindNode(const std::string& name);
  std::vector<std::string> NamesOf(bool (Machine::*state)() const) const;
  // Those that count towards the maximum, apart from any that are being removed.
  int Size() const;
  // Those whose deletion has failed. They count too.
  int Undeleted() const;
  bool IsBrieflyAway(const Machine& machine, Agenda& agenda) const;
  bool IsOutdated(const Machine& machine) const;

  void ObservePending(const std::string& name, Agenda& agenda);
  void OnUp(const std::string& name, const core::Node& node, Time now);
  void ObserveUp(const std::string& name, Agenda& agenda);

  void ForeseeProspect(Agenda& agenda);
  void CloseNodes(const Growth& growth, Agenda& agenda);
  void Probe();
  void Retire();
  // What the machine adds to the minimums, if it counts at all.
  std::optional<Room> RoomOf(const std::string& name, const Growth& growth, Agenda& agenda) const;
  void KeepMinimums(const Growth& growth, Agenda& agenda);
  bool IsDue(const std::string& name, const Growth& growth, Agenda& agenda);

  std::string name_;
  control::Pools& pools_;
  Health& health_;
  MachineLabels labels_;
  Machines machines_;

  // As of this review, by name.
  std::vector<control::PoolNode> nodes_;
  // Those of them that are not of its machines.
  std::vector<const control::PoolNode*> others_;
  core::Node prospect_;
  // Machines that take no more work, and go when theirs has ended.
  std::set<std::string> retiring_;

  MachineShape shape_;
  Duration lead_time_{};
  // By node, with the message.
  std::map<std::string, std::string_view> closed_;
};

}  // namespace berth::sizer
