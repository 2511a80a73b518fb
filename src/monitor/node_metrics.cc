#include "monitor/node_metrics.h"

#include <algorithm>
#include <map>

#include "base/quantity.h"

namespace berth::monitor {
namespace {

// In thousandths. The first three make up all that there is; the last two are parts of `idle`.
struct GpuAmounts {
  int64_t allocated = 0;
  int64_t idle = 0;
  int64_t unavailable = 0;
  int64_t fragmented = 0;
  int64_t stranded = 0;
};

// By pool and product.
using GpuCensus = std::map<std::pair<std::string, std::string>, GpuAmounts>;

// How many GPUs, in thousandths, the node's free CPU and memory would serve, if each needed half
// of its proportional share. A whole share would blame every daemon's small request.
int64_t GpusServed(const core::NodeView& view) {
  constexpr double kPartOfShare = 0.5;
  const double all = static_cast<double>(view.device_use.size()) * kMilli;
  double served = all;
  for (size_t i = 0; i < view.free.size(); ++i) {
    const auto& [resource, capacity] = view.node.resources[i];
    if ((resource != kCpu && resource != kMemory) || capacity <= 0) continue;
    const double free = static_cast<double>(view.free[i].value) / static_cast<double>(capacity);
    served = std::min(served, all * std::max(free, 0.0) / kPartOfShare);
  }
  return static_cast<int64_t>(served);
}

void CountGpus(const core::NodeView& view, const v1::Node& node, GpuCensus& census) {
  const bool in_use = std::ranges::any_of(view.device_use, [](int use) { return use > 0; });
  int64_t served = GpusServed(view);
  int relet = view.relet_gpus;
  for (size_t device = 0; device < view.device_use.size(); ++device) {
    const int64_t used = std::min<int64_t>(view.device_use[device], kMilli);
    // A warm worker's GPUs are counted on the worker.
    if (used == kMilli && relet-- > 0) continue;
    GpuAmounts& amounts = census[{node.pool(), view.node.gpus[device]}];
    amounts.allocated += used;
    const int64_t free = kMilli - used;
    if (node.state() != "ready") {
      amounts.unavailable += free;
      continue;
    }
    amounts.idle += free;
    if (in_use) amounts.fragmented += free;
    amounts.stranded += std::max<int64_t>(free - served, 0);
    served = std::max<int64_t>(served - free, 0);
  }
}

void ReportGpus(const GpuCensus& census, Sheet& sheet) {
  const auto report = [&](const char* name, const char* help, int64_t GpuAmounts::* amount) {
    const auto gauge = sheet.Gauge(name, help);
    for (const auto& [key, amounts] : census) {
      gauge.Add({{"pool", key.first}, {"gpu_type", key.second}},
                static_cast<double>(amounts.*amount) / kMilli);
    }
  };
  report("berth_gpus_allocated", "GPUs that jobs or other schedulers' pods hold.",
         &GpuAmounts::allocated);
  report("berth_gpus_idle", "Free GPUs on nodes that take work.", &GpuAmounts::idle);
  report("berth_gpus_unavailable", "Free GPUs on nodes that take no work.",
         &GpuAmounts::unavailable);
  report("berth_gpus_fragmented", "Idle GPUs on nodes whose other GPUs are partly allocated.",
         &GpuAmounts::fragmented);
  report("berth_gpus_stranded", "Idle GPUs for which their node has too little CPU or memory left.",
         &GpuAmounts::stranded);
}

void ReportPools(control::Controller& controller, std::span<const v1::Agent> agents, Sheet& sheet) {
  const auto health = sheet.Gauge("berth_pool_health", "1 for the health that a pool has, else 0.");
  const auto pending =
      sheet.Gauge("berth_pool_pending_nodes", "Machines that were ordered and have not come up.");
  for (const control::PoolRules& pool : controller.rules().pools) {
    const std::string_view present = controller.pools().HealthOf(pool);
    for (const std::string_view each : {"healthy", "degraded", "offline"}) {
      health.Add({{"pool", pool.name}, {"health", each}}, each == present ? 1 : 0);
    }
    pending.Add({{"pool", pool.name}}, controller.pools().outlook(pool.name).pending);
  }
  const auto joined = sheet.Gauge("berth_agents", "Agents that have joined.");
  for (const v1::Agent& agent : agents) {
    const std::string_view present = !agent.connected()         ? "disconnected"
                                     : !agent.problem().empty() ? "troubled"
                                                                : "working";
    for (const std::string_view each : {"working", "troubled", "disconnected"}) {
      joined.Add({{"pool", agent.pool()}, {"state", each}}, each == present ? 1 : 0);
    }
  }
}

}  // namespace

void ReportNodes(control::Controller& controller, std::span<const v1::Agent> agents, Sheet& sheet) {
  std::map<std::pair<std::string, std::string>, double> by_state;
  for (const control::PoolRules& pool : controller.rules().pools) by_state[{pool.name, "ready"}];
  GpuCensus census;
  for (const core::NodeView& view : controller.scheduler().Nodes()) {
    v1::Node node;
    node.set_name(view.node.name);
    controller.nodes().Describe(node);
    ++by_state[{node.pool(), node.state()}];
    CountGpus(view, node, census);
  }
  const auto nodes = sheet.Gauge("berth_nodes", "Nodes, by the state that `berth nodes` shows.");
  for (const auto& [key, count] : by_state) {
    nodes.Add({{"pool", key.first}, {"state", key.second}}, count);
  }
  ReportGpus(census, sheet);
  ReportPools(controller, agents, sheet);
}

}  // namespace berth::monitor
