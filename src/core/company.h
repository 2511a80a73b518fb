#pragma once

// Judges a form's relations and attachments, as its replicas are seated one after the other.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/cluster.h"
#include "core/form.h"
#include "core/ties.h"
#include "core/topology.h"

namespace berth::core {

// How much a node meets each kind of preference. More is better, and the kinds have no common unit.
using Liking = std::array<int64_t, 3>;

// Good for as long as the cluster does not change. The form must have ties.
class Company {
 public:
  Company(const Cluster& cluster, Topology& topology, const Form& form,
          const Attendance& attendance);

  // What keeps the role's next replica off the node.
  std::optional<Refusal> Check(int role, NodeId node);
  // No more of the role's replicas go on the node, in whatever order the form's are seated. Ask
  // before any is.
  int Most(int role, NodeId node);
  // Levels of which all the role's replicas will have to share a domain. Ask before any is seated.
  std::vector<const Level*> Confinement(int role) const;
  Liking Like(int role, NodeId node);

  int SeatedOn(NodeId node) const;
  void Seat(int role, NodeId node);
  // Takes back the latest Seat.
  void Unseat();

 private:
  // Claimants are `coming`: they can keep a replica away, but cannot let it in.
  struct Headcount {
    int present = 0;
    int coming = 0;
  };

  // The carriers of one bond's mark.
  struct Census {
    Bond* bond = nullptr;
    const Level* level = nullptr;  // null for the whole cluster
    bool own = false;              // the role itself carries the mark
    bool within = false;           // some role of the form does
    std::vector<Headcount> by_domain;
    int total = 0;
    std::optional<int> least;

    int DomainOf(NodeId node) const { return level == nullptr ? 0 : level->DomainOf(node); }
    Headcount In(int domain) const;
    void Add(NodeId node, Headcount more);
    int Least();
  };

  Headcount Attends(const Job& job) const;
  void FindSpreadNodes(int role, Census& census);
  bool Passes(int role, Census& census, NodeId node);
  bool MayGoFirst(int role, const Census& census) const;
  bool CanAttach(int role, const RoleTies::Volumes& volumes, NodeId node) const;
  void Count(int role, NodeId node, int sign);

  const Cluster& cluster_;
  const Form& form_;
  Ties& ties_;
  Attendance attendance_;
  std::vector<std::vector<Census>> censuses_;  // by role, and then by bond
  std::vector<std::pair<int, NodeId>> seats_;
  HashMap<NodeId, SmallVector<int, 2>> roles_on_;
};

// Whether the form's rules allow the slots, taken in their turns.
bool Obeys(const Cluster& cluster, Topology& topology, const Form& form, const Slots& slots,
           const Attendance& attendance);

}  // namespace berth::core
