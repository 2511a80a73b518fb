#include "core/snapshots.h"

#include <algorithm>
#include <ranges>

#include "base/quantity.h"

namespace berth::core {
namespace {

NodeSet ReservedNodes(const State& state) {
  NodeSet reserved(state.cluster.size());
  for (const Reservation& reservation : state.holds.reservations()) {
    for (const Slot& slot : reservation.slots) reserved.set(slot.node);
  }
  return reserved;
}

void AddRelet(const Cluster& cluster, const Needs& needs, NodeView& view) {
  view.relet_gpus += needs.devices;
  for (const auto& [resource, amount] : needs.amounts) {
    view.relet.push_back({cluster.ResourceName(resource), amount});
  }
}

NodeView DescribeNode(State& state, NodeId node, std::span<const Level* const> levels,
                      const NodeSet& reserved) {
  Cluster& cluster = state.cluster;
  NodeView view{.node = cluster.WholeSpec(node),
                .reserved = reserved[node] || state.holds.ClaimantOn(node) != nullptr};
  const Room& room = cluster.room(node);
  for (const Amount& amount : view.node.resources) {
    view.free.push_back({amount.resource, room.free[cluster.Resource(amount.resource)]});
  }
  for (const Device& device : room.devices) view.device_use.push_back(kWholeDevice - device.free);
  for (const Level* level : std::views::reverse(levels)) {
    if (level->is_host() || level->DomainOf(node) == kNoDomain) continue;
    view.topology.push_back({level->name(), level->DomainName(view.node)});
  }
  for (const auto& [job, slot] : cluster.tenants(node)) {
    if (job->foreign()) {
      ++view.occupants;
      if (job->relet) AddRelet(cluster, *slot->needs, view);
    } else {
      view.jobs.push_back(job->id);
    }
  }
  std::ranges::sort(view.jobs);
  view.jobs.erase(std::ranges::unique(view.jobs).begin(), view.jobs.end());
  return view;
}

void DescribeUse(const Cluster& cluster, const Usage& used, QueueView& view) {
  for (ResourceId id = 0; id < used.resources.size(); ++id) {
    if (id != kGpuId && (id <= kPodsId || used.resources[id] != 0)) {
      view.used.push_back({cluster.ResourceName(id), used.resources[id]});
    }
  }
  view.used_gpu_milli = used.resources[kGpuId];
  for (size_t product = 0; product < used.products.size(); ++product) {
    if (used.products[product] == 0) continue;
    view.used_gpu_products.push_back({cluster.products()[product], used.products[product]});
  }
}

}  // namespace

std::vector<NodeView> ViewNodes(State& state) {
  const std::vector<const Level*> levels = state.topology.Levels();
  std::vector<NodeId> nodes;
  ForEachNode(state.cluster.present(), [&](NodeId node) { nodes.push_back(node); });
  std::ranges::sort(nodes, {}, [&](NodeId node) -> auto& { return state.cluster.name(node); });
  std::vector<NodeView> views;
  views.reserve(nodes.size());
  const NodeSet reserved = ReservedNodes(state);
  for (const NodeId node : nodes) views.push_back(DescribeNode(state, node, levels, reserved));
  return views;
}

std::optional<NodeView> ViewNode(State& state, std::string_view name) {
  const std::optional<NodeId> node = state.cluster.Find(name);
  if (!node || !state.cluster.present()[*node]) return std::nullopt;
  return DescribeNode(state, *node, state.topology.Levels(), ReservedNodes(state));
}

std::vector<QueueView> ViewQueues(State& state) {
  const auto& all = state.queues.all();
  std::vector<QueueView> views(all.size());
  for (const Account* account : state.queues.accounts()) {
    for (const QueueState* queue = account->queue; queue != nullptr; queue = queue->parent) {
      views[queue->number].waiting += account->waiting;
      views[queue->number].running += account->running;
    }
  }
  std::vector<const QueueState*> shown;
  std::vector<double> uses(all.size());
  for (const auto& queue : all) {
    const QueueView& view = views[queue->number];
    if (queue->parent == nullptr || (!queue->listed && view.waiting + view.running == 0)) continue;
    shown.push_back(queue.get());
    uses[queue->parent->number] += state.queues.Decayed(queue->meter);
  }
  std::ranges::sort(shown, {}, [](const QueueState* queue) -> auto& { return queue->config.name; });
  const auto part = [](double own, double total) { return total > 0 ? own / total : 0; };
  std::vector<QueueView> sorted;
  for (const QueueState* queue : shown) {
    QueueView& view = sorted.emplace_back(std::move(views[queue->number]));
    view.queue = queue->config;
    DescribeUse(state.cluster, queue->tally.used, view);
    view.share = part(state.queues.Decayed(queue->meter), uses[queue->parent->number]);
  }
  return sorted;
}

std::optional<Amounts> ShareOfNode(State& state, Shape& shape) {
  const Cluster& cluster = state.cluster;
  if (shape.needs.devices == 0) return std::nullopt;
  if (shape.share_at != cluster.changes().end()) {
    shape.share_at = cluster.changes().end();
    shape.share.reset();
    ForEachNode(shape.Nodes(cluster), [&](NodeId node) {
      Room room = cluster.empty_room(node);
      for (const auto& [job, slot] : cluster.tenants(node)) {
        if (job->endless && (job->relet || slot->needs->devices > 0))
          room.Give(*slot->needs, slot->devices);
      }
      const auto share = [&](ResourceId id) {
        const __int128 amount = std::max<int64_t>(room.free[id], 0);
        return static_cast<int64_t>(amount * shape.needs.gpu_milli() /
                                    (std::ssize(room.devices) * kWholeDevice));
      };
      const auto [cpu, memory] = shape.share.value_or(std::pair(kMostAmount, kMostAmount));
      shape.share = {std::min(cpu, share(kCpuId)), std::min(memory, share(kMemoryId))};
    });
  }
  if (!shape.share) return std::nullopt;
  return Amounts{{std::string(kCpu), shape.share->first},
                 {std::string(kMemory), shape.share->second}};
}

}  // namespace berth::core
