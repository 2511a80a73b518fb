#pragma once

// Places all replicas of a job at once, as close together as the topology allows.

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/cluster.h"
#include "core/form.h"
#include "core/job.h"
#include "core/topology.h"

namespace berth::core {

// The products that a quota denies to each role.
class Bans {
 public:
  void Add(int role, ProductId product) { bans_.emplace_back(role, product); }
  // Whether there were any.
  bool Add(const Bans& more) {
    bans_.insert(bans_.end(), more.bans_.begin(), more.bans_.end());
    return !more.empty();
  }
  bool Has(int role, ProductId product) const {
    return !bans_.empty() && std::ranges::count(bans_, std::pair(role, product)) > 0;
  }
  bool empty() const { return bans_.empty(); }

 private:
  std::vector<std::pair<int, ProductId>> bans_;
};

struct GangSearch {
  const Form& form;
  Rooms& rooms;
  // Where to look. Each role's own rules apply besides.
  std::span<const NodeId> nodes;
  const Bans& bans;
  // Decides between nodes that hold equally many replicas; lower is better. May be empty.
  std::function<Score(Shape&, NodeId, ProductId)> taste;
};

// With one role, it finds a placement whenever there is one. With several, or with relations
// between the replicas, that is a hard problem: it tries several orders, then a bounded exhaustive
// search.
std::optional<Slots> PlaceGang(const Cluster& cluster, Topology& topology,
                               const GangSearch& search);

}  // namespace berth::core
