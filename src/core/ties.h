#pragma once

// The rules that tie replicas to each other, and the record of who carries which mark.

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/cluster.h"
#include "core/names.h"
#include "core/request.h"

namespace berth::core {

struct Mark {
  // The replicas that hold or have claimed room, and the occupants.
  HashMap<NodeId, SmallVector<Tenant, 1>> carriers;
  uint64_t changes = 0;
};

// One of a role's relations.
struct Bond {
  const Relation* relation = nullptr;
  std::shared_ptr<Mark> mark;

  // For a spread: the nodes that count, and their domains at a position in Cluster::changes.
  CachedNodes counted;
  std::vector<int> domains;
  uint64_t domains_at = 0;

  bool Demands(Relation::Kind kind) const { return relation->kind == kind && hard(); }
  bool hard() const { return relation->weight <= 0; }
};

struct RoleTies {
  // The volumes that count against one resource. All that use the resource carry its mark.
  struct Volumes {
    std::string_view resource;
    const Mark* users = nullptr;
  };

  std::vector<std::shared_ptr<Mark>> marks;
  std::vector<Bond> bonds;
  std::vector<Volumes> volumes;
  // By node, the weight of the preferences that it meets, at a position in Cluster::changes.
  std::vector<int> weights;
  uint64_t weights_at = 0;

  bool Carries(const Mark& mark) const;
  // Whether it has a hard relation of this kind to a mark that `other` carries.
  bool Demands(Relation::Kind kind, const RoleTies& other) const;
};

// A form has these if some role has marks, relations, attachments or preferences.
struct Ties {
  std::vector<RoleTies> roles;
  // Whether they can keep a replica off a node, and whether they make one node better than another.
  bool hard = false;
  bool soft = false;

  // The Stamp at which the form last fitted nowhere, and at which it last found nothing to reserve.
  uint64_t refused_stamp = 0;
  uint64_t unreservable_stamp = 0;
  Time unreservable_until;

  // Grows whenever the nodes or the carriers that its hard rules look at change.
  uint64_t Stamp(const Cluster& cluster) const;
  // Whether some role has a hard relation of this kind to a mark that the job carries.
  bool Demands(Relation::Kind kind, const Job& job) const;
};

// Hands out one Mark for each name.
class Marks {
 public:
  // Null if the roles need none. The result points into `roles`.
  std::shared_ptr<Ties> Tie(const std::vector<Role>& roles);
  // Forgets those that nobody holds.
  void Sweep();

 private:
  std::shared_ptr<Mark> Intern(const std::string& name);

  TextMap<std::shared_ptr<Mark>> marks_;
};

// For a job whose form has ties: the slot takes or claims its room, or stops doing so.
void AddCarrier(Job& job, Slot& slot);
void RemoveCarrier(const Job& job, const Slot& slot);

}  // namespace berth::core
