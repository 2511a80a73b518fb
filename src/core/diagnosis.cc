#include "core/diagnosis.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "core/offer.h"
#include "core/seater.h"

namespace berth::core {
namespace {

// How one role fares on every node.
class RoleCount {
 public:
  RoleCount(State& state, const Form& form, int role, Rooms& rooms, const NodeSet& usable)
      : state_(state), form_(form), role_(role), shape_(*form.parts[role].shape) {
    const std::string& own = form.roles[role].topology.required;
    level_name_ = own.empty() ? form.topology.required : own;
    fence_ = {{state.topology.Find(level_name_), state.topology.Find(form.topology.required)},
              true,
              IslandsOf(state.cluster)};
    const Bans none;
    const GangSearch search{form, rooms, {}, none};
    std::optional<Seater> seater;
    if (form.tied()) seater.emplace(state.cluster, state.topology, search);
    ForEachNode(state.cluster.present(), [&](NodeId node) {
      ++nodes_;
      if (!usable[node] && !shape_.filter->CheckBars(state.cluster.spec(node))) {
        Exclude(NodeRule::kUnschedulable, {}, {});
      } else if (PassesRules(node)) {
        CountRoom(node, rooms.At(node));
      }
    });
    if (seater) CountTies(*seater);
  }

  Obstacle Result() const {
    Obstacle obstacle{.cause = Cause::kResources};
    FitFacts& fit = obstacle.fit;
    fit = {.role = role_, .replicas = count(), .nodes = nodes_};
    for (const auto& [key, exclusion] : exclusions_) fit.exclusions.push_back(exclusion);
    std::ranges::sort(fit.exclusions, {}, [](const Exclusion& each) {
      return std::tuple(-each.nodes, each.rule, each.detail);
    });
    const int on_island = Best({.one_product = true, .islands = fence_.islands}).first;
    fit.replicas_fitting = std::min(on_island, most_tied_);
    fit.split = fence_.islands != nullptr && Best({.one_product = true}).first > on_island;
    if (fence_.levels[0] != nullptr) {
      const auto [replicas, node] = Best(fence_);
      fit.level = level_name_;
      fit.best_domain_replicas = replicas;
      if (replicas > 0) fit.best_domain = fence_.levels[0]->DomainName(state_.cluster.spec(node));
    }
    NameScarcest(fit);
    if (fit.replicas_fitting == count() && !fit.level.empty()) {
      obstacle.cause = Cause::kTopology;
    } else if (fit.free >= fit.needed && most_tied_ >= count()) {
      obstacle.cause = Cause::kFragmentation;
    }
    return obstacle;
  }

 private:
  int count() const { return form_.parts[role_].count; }

  Exclusion& Exclude(NodeRule rule, std::string_view key, std::string_view value) {
    const auto [entry, fresh] = exclusions_.try_emplace({rule, key, value});
    Exclusion& exclusion = entry->second;
    if (fresh) {
      const bool pair = rule == NodeRule::kSelector || rule == NodeRule::kQueueSelector;
      exclusion = {rule, pair ? std::string(key) + "=" + std::string(value) : std::string(key)};
    }
    ++exclusion.nodes;
    return exclusion;
  }

  bool PassesRules(NodeId node) {
    const Cluster& cluster = state_.cluster;
    if (!shape_.filter->Nodes(cluster)[node]) {
      const Refusal refusal = *shape_.filter->Check(cluster.spec(node));
      Exclude(refusal.rule, refusal.key, refusal.value);
    } else if (!fence_.KeyOf({node})) {
      const bool own = fence_.levels[0]->DomainOf(node) == kNoDomain;
      Exclude(NodeRule::kTopologyLabel, own ? level_name_ : form_.topology.required, {});
    } else if (!cluster.room(node).devices.empty() &&
               shape_.ProductsIn(cluster, cluster.room(node)).empty()) {
      Exclude(NodeRule::kGpuType, {}, {});
    } else {
      return true;
    }
    return false;
  }

  void CountRoom(NodeId node, const Room& room) {
    const Needs& needs = shape_.needs;
    int64_t most_gpu = 0;
    bool fits = false;
    for (const ProductId product : shape_.ProductsIn(state_.cluster, room)) {
      most_gpu = std::max(most_gpu, CountGpus(room, product));
      if (const int capacity = room.Capacity(needs, product); capacity > 0) {
        offers_.push_back({node, product, capacity});
        fits = true;
      }
    }
    if (needs.devices == 0 || !room.devices.empty()) {
      for (const Need& need : needs.amounts) {
        free_.Add(need.resource, std::max<int64_t>(room.free[need.resource], 0));
      }
    }
    if (fits) return;
    Need lacking{kGpuId, needs.gpu_milli()};
    if (most_gpu >= lacking.amount) {
      lacking = *std::ranges::find_if(
          needs.amounts, [&](const Need& need) { return room.free[need.resource] < need.amount; });
    }
    Exclusion& exclusion =
        Exclude(NodeRule::kResource, state_.cluster.ResourceName(lacking.resource), {});
    exclusion.needed = lacking.amount;
    exclusion.most = std::max(exclusion.most,
                              lacking.resource == kGpuId ? most_gpu : room.free[lacking.resource]);
  }

  // Seats what replicas it can, and counts the nodes that have room for the next but refuse it.
  void CountTies(Seater& seater) {
    Company& company = seater.company();
    Offers open = offers_;
    for (Offer& offer : open)
      offer.capacity = std::min(offer.capacity, company.Most(role_, offer.node));
    const int seated = seater.SeatMost(role_, open);
    if (seated == count()) return;
    NodeSet refusing(state_.cluster.size());
    for (const Offer& offer : offers_) {
      const auto refusal = company.Check(role_, offer.node);
      if (!refusal || !seater.HasRoom(role_, offer) || refusing.test_set(offer.node)) continue;
      Exclude(refusal->rule, refusal->key, {});
      most_tied_ = seated;
    }
  }

  // The most that one replica could have of the product here.
  int64_t CountGpus(const Room& room, ProductId product) {
    int64_t most = 0;
    for (const Device& device : room.devices) {
      if (device.product != product || device.free <= 0) continue;
      free_.Add(kGpuId, device.free);
      if (shape_.needs.fractional()) {
        most = std::max<int64_t>(most, device.free);
      } else if (device.free == kWholeDevice) {
        most += kWholeDevice;
      }
    }
    return most;
  }

  // The most replicas, up to the role's count, that one domain holds, and a node of that domain.
  std::pair<int, NodeId> Best(const Fence& fence) const {
    const Grouping grouping(offers_, fence);
    if (grouping.size() == 0) return {};
    int best = 0;
    for (int group = 1; group < grouping.size(); ++group) {
      if (grouping.total(group) > grouping.total(best)) best = group;
    }
    return {std::min<int64_t>(grouping.total(best), count()), grouping.Members(best)[0].node};
  }

  void NameScarcest(FitFacts& fit) const {
    SmallVector<Need, 4> needs;
    if (shape_.needs.devices > 0) needs.push_back({kGpuId, shape_.needs.gpu_milli()});
    needs.insert(needs.end(), shape_.needs.amounts.begin(), shape_.needs.amounts.end());
    const Need scarcest = std::ranges::min(needs, {}, [&](const Need& need) {
      return static_cast<double>(free_[need.resource]) / static_cast<double>(need.amount);
    });
    fit.resource = state_.cluster.ResourceName(scarcest.resource);
    fit.needed = std::min(scarcest.amount, std::numeric_limits<int64_t>::max() / count()) * count();
    fit.free = free_[scarcest.resource];
  }

  State& state_;
  const Form& form_;
  int role_;
  Shape& shape_;
  std::string level_name_;
  Fence fence_;
  int nodes_ = 0;
  // The replicas that its relations and attachments allow, if those hold it back.
  int most_tied_ = std::numeric_limits<int>::max();
  std::map<std::tuple<NodeRule, std::string_view, std::string_view>, Exclusion> exclusions_;
  Offers offers_;
  Quantities free_;
};

Obstacle Diagnose(State& state, const Form& form, Rooms& rooms, const NodeSet& usable) {
  std::vector<Obstacle> obstacles;
  obstacles.reserve(form.parts.size());
  for (int role = 0; role < std::ssize(form.parts); ++role) {
    obstacles.push_back(RoleCount(state, form, role, rooms, usable).Result());
  }
  return std::ranges::min(obstacles, {}, [](const Obstacle& obstacle) {
    const FitFacts& fit = obstacle.fit;
    return std::tuple(1.0 * fit.replicas_fitting / fit.replicas,
                      fit.level.empty() ? 1.0 : 1.0 * fit.best_domain_replicas / fit.replicas,
                      static_cast<double>(fit.free) / static_cast<double>(fit.needed));
  });
}

std::optional<Obstacle> CheckLevel(State& state, const std::string& name) {
  const Level* level = state.topology.Find(name);
  if (level == nullptr || level->is_host() || level->domains() > 0) return std::nullopt;
  Obstacle obstacle{.cause = Cause::kUnknownLevel, .permanent = true, .unknown = name};
  for (const Level* known : state.topology.Levels()) obstacle.known.push_back(known->name());
  std::ranges::reverse(obstacle.known);
  return obstacle;
}

std::optional<Obstacle> CheckTypes(const Cluster& cluster, const Form& form, int role) {
  Shape& shape = *form.parts[role].shape;
  if (shape.needs.devices == 0 || shape.gpu_types.empty()) return std::nullopt;
  Obstacle obstacle{.cause = Cause::kUnknownGpuType,
                    .permanent = true,
                    .fit = {.role = role},
                    .unknown = Join(shape.gpu_types, ",")};
  for (ProductId product = 0; product < std::ssize(cluster.products()); ++product) {
    if (cluster.capacity().products[product] == 0) continue;
    if (shape.Preference(cluster, product) != Shape::kUnwanted) return std::nullopt;
    if (!cluster.products()[product].empty()) obstacle.known.push_back(cluster.products()[product]);
  }
  std::ranges::sort(obstacle.known);
  return obstacle;
}

}  // namespace

Obstacle DiagnoseNow(State& state, const Form& form) {
  FreeRooms rooms(state.cluster);
  return Diagnose(state, form, rooms, form.Schedulable(state.cluster));
}

std::optional<Obstacle> DiagnoseEver(State& state, Form& form) {
  if (state.placer.EverFits(form) || state.placer.FitsEmpty(form, state.cluster.present(), {})) {
    return std::nullopt;
  }
  if (state.cluster.present().any()) {
    if (auto obstacle = CheckLevel(state, form.topology.required)) return obstacle;
    for (int role = 0; role < std::ssize(form.roles); ++role) {
      if (auto obstacle = CheckLevel(state, form.roles[role].topology.required)) return obstacle;
      if (auto obstacle = CheckTypes(state.cluster, form, role)) return obstacle;
    }
  }
  EmptyRooms rooms(state.cluster);
  Obstacle obstacle = Diagnose(state, form, rooms, state.cluster.present());
  obstacle.cause = Cause::kNeverFits;
  obstacle.permanent = true;
  return obstacle;
}

}  // namespace berth::core
