#include "control/to_core.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/text.h"
#include "control/workloads/pod_rules.h"

namespace berth::control {
namespace {

core::Amounts ToAmounts(const google::protobuf::Map<std::string, int64_t>& resources) {
  core::Amounts amounts;
  amounts.reserve(resources.size());
  for (const auto& [resource, value] : resources) amounts.push_back({resource, value});
  std::ranges::sort(amounts, {}, &core::Amount::resource);
  return amounts;
}

// An effect that a later Kubernetes adds is taken to keep work off.
core::TaintEffect ToEffect(std::string_view name) {
  for (const auto effect : {core::TaintEffect::kPreferNoSchedule, core::TaintEffect::kNoExecute}) {
    if (name == TaintEffectName(effect)) return effect;
  }
  return core::TaintEffect::kNoSchedule;
}

core::TopologyWish ToWish(const v1::Topology& topology) {
  return {.required = topology.required(), .preferred = topology.preferred()};
}

void AddWorkload(const internal::Workload& workload, core::Request& request) {
  request.yields_to_priority = true;
  request.never_preempts = workload.never_preempts();
  request.repairs = workload.repairs();
  if (!workload.gang().empty()) request.gang = std::hash<std::string>()(workload.gang()) | 1U;
  for (int i = 0; i < workload.roles_size(); ++i) {
    const internal::PodRules& rules = workload.roles(i).rules();
    core::Role& role = request.roles[i];
    role.node_selector.insert(rules.node_selector().begin(), rules.node_selector().end());
    ApplyRules(rules, role);
  }
}

}  // namespace

core::Toleration ToCore(const v1::Toleration& spec) {
  core::Toleration toleration{.key = spec.key()};
  if (spec.operator_() != "Exists") toleration.value = spec.value();
  if (!spec.effect().empty()) toleration.effect = ToEffect(spec.effect());
  return toleration;
}

core::Node ToCore(const internal::Node& node) {
  core::Node converted{
      .name = node.name(),
      .labels = {node.labels().begin(), node.labels().end()},
      .schedulable = !node.unschedulable(),
      .resources = ToAmounts(node.resources()),
      .gpus = {node.gpus().begin(), node.gpus().end()},
  };
  for (const v1::Taint& taint : node.taints()) {
    converted.taints.push_back({taint.key(), taint.value(), ToEffect(taint.effect())});
  }
  return converted;
}

core::Occupant ToCore(const internal::Occupant& occupant) {
  const int64_t gpus = (occupant.demand().gpu_milli() + kMilli - 1) / kMilli;
  core::Occupant converted{
      .key = occupant.key(),
      .node = occupant.node(),
      .resources = ToAmounts(occupant.demand().resources()),
      .gpus = static_cast<int>(std::min<int64_t>(gpus, core::kMaxDevices)),
      .endless = occupant.endless(),
      .relet = occupant.relet(),
  };
  // Pods relate only to those of their own cluster, whose nodes have no slash in their names.
  if (occupant.has_rules() && !occupant.node().contains('/'))
    ApplyRules(occupant.rules(), converted);
  return converted;
}

core::Role ToCore(const v1::Role& spec, const internal::Demand& demand) {
  core::Role role{
      .count = static_cast<int>(spec.replicas()),
      .resources = ToAmounts(demand.resources()),
      .gpu_milli = demand.gpu_milli(),
      .node_selector = {spec.node_selector().begin(), spec.node_selector().end()},
      .topology = ToWish(spec.topology()),
  };
  for (const std::string& choice : spec.gpu_type()) {
    for (const std::string_view type : Split(choice, '|')) role.gpu_types.emplace_back(Trim(type));
  }
  role.gpu_types_ranked = std::ssize(role.gpu_types) == spec.gpu_type_size();
  for (const v1::Toleration& toleration : spec.tolerations()) {
    role.tolerations.push_back(ToCore(toleration));
  }
  // Clusters taint their GPU nodes with this to keep other work off.
  if (role.gpu_milli > 0) role.tolerations.push_back({.key = "nvidia.com/gpu"});
  return role;
}

core::Request ToCore(const JobRecord& job) {
  const v1::JobSpec& spec = job.definition.spec();
  core::Request request{
      .id = job.id,
      .queue = spec.queue(),
      .user = job.definition.owner(),
      .name = spec.name(),
      .priority = spec.priority(),
      .submitted = job.waiting_since(),
      .limit = job.time_limit(),
      .preemptible = spec.preemptible(),
      .topology = ToWish(spec.topology()),
  };
  for (int i = 0; i < spec.roles_size(); ++i) {
    request.roles.push_back(ToCore(spec.roles(i), job.Held(i)));
  }
  request.excluded_nodes.assign(spec.exclude().begin(), spec.exclude().end());
  request.avoided_nodes.assign(job.status.avoided_nodes().begin(),
                               job.status.avoided_nodes().end());
  request.restarted = job.status.restarted();
  if (job.definition.has_workload()) AddWorkload(job.definition.workload(), request);
  return request;
}

std::string_view TaintEffectName(core::TaintEffect effect) {
  switch (effect) {
    case core::TaintEffect::kNoSchedule: return "NoSchedule";
    case core::TaintEffect::kPreferNoSchedule: return "PreferNoSchedule";
    case core::TaintEffect::kNoExecute: return "NoExecute";
  }
  return "";
}

}  // namespace berth::control
