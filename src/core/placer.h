#pragma once

// Finds room for a job: now, or on empty nodes.

#include <optional>
#include <vector>

#include "core/cluster.h"
#include "core/form.h"
#include "core/gang.h"
#include "core/job.h"
#include "core/scorer.h"
#include "core/topology.h"

namespace berth::core {

// The room that is free now, whoever may be counting on it.
class FreeRooms : public Rooms {
 public:
  explicit FreeRooms(const Cluster& cluster) : cluster_(cluster) {}
  const Room& At(NodeId node) override { return cluster_.room(node); }

 private:
  const Cluster& cluster_;
};

// The room with nobody there but endless occupants.
class EmptyRooms : public Rooms {
 public:
  explicit EmptyRooms(const Cluster& cluster) : cluster_(cluster) {}
  const Room& At(NodeId node) override { return cluster_.empty_room(node); }
  Attendance attendance() const override { return {.only_endless = true}; }

 private:
  const Cluster& cluster_;
};

class Placer {
 public:
  Placer(Cluster& cluster, Topology& topology, Scorer& scorer)
      : cluster_(cluster), topology_(topology), scorer_(scorer) {}

  // `rooms` may offer less than is free on a node, but never more.
  std::optional<Slots> Place(const Form& form, Rooms& rooms, const Bans& bans);
  // The best spot for one replica, by looking at every node. The index gives the same score.
  std::optional<Choice> Scan(Shape& shape, Rooms& rooms, const Bans& bans);
  std::optional<Choice> Look(Shape& shape, Rooms& rooms, const Bans& bans);

  // Records that the form fits nowhere in the free room.
  void Refuse(Form& form) const {
    form.refused_at = cluster_.freed().end();
    if (form.tied()) form.ties->refused_stamp = form.ties->Stamp(cluster_);
  }
  // False if it was refused, and nothing that it could use has been freed since.
  bool MayFit(Form& form) const;

  bool FitsEmpty(const Form& form, const NodeSet& nodes, const Bans& bans);
  // On the schedulable nodes.
  bool EverFits(Form& form);

 private:
  std::optional<Slots> PlaceAnywhere(const Form& form, Rooms& rooms, const Bans& bans,
                                     bool cordoned_too);
  std::optional<Slots> PlaceSingle(Shape& shape, Rooms& rooms, const Bans& bans);

  Cluster& cluster_;
  Topology& topology_;
  Scorer& scorer_;
};

Slot SlotFor(const Needs& needs, const Choice& choice, Rooms& rooms);
std::vector<Placement> PlacementsOf(const Cluster& cluster, const Slots& slots);

}  // namespace berth::core
