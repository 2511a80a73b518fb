#include "control/workloads/definition.h"

#include <algorithm>

#include "control/attempts/outcome.h"

namespace berth::control {
namespace {

// A pod's priority cannot be changed, so one above the cap counts as the cap.
void CapPodPriority(const QueueRules& queue, internal::JobDefinition& definition) {
  definition.mutable_spec()->set_priority(
      std::min(definition.workload().priority(), queue.max_priority.value_or(INT32_MAX)));
}

// Puts the job in `queue_name`, under that queue's limits on time and priority.
Result<> JoinQueue(const std::string& queue_name, const Rules& rules,
                   internal::JobDefinition& definition) {
  const internal::Workload& workload = definition.workload();
  definition.mutable_spec()->set_queue(queue_name);
  BERTH_ASSIGN(const QueueRules* queue, rules.FindOpenQueue(queue_name));
  if (!queue->Admits(workload.namespace_())) {
    return Fail(ErrorCode::kDenied,
                "namespace {} may not use queue {}: name another in the label berth.dev/queue",
                workload.namespace_(), queue_name);
  }
  CapPodPriority(*queue, definition);
  std::optional<Duration> stated;
  if (workload.time_limit_micros() > 0) stated = Duration(workload.time_limit_micros());
  return ApplyTimeLimit(stated, *queue, definition);
}

// Moves its demand to the definition.
void AddRole(internal::Workload::Role& role, bool is_only, internal::JobDefinition& definition) {
  v1::Role& spec = *definition.mutable_spec()->add_roles();
  spec.set_name(is_only ? "main" : fmt::format("role-{}", definition.roles_size()));
  spec.set_replicas(std::max<uint32_t>(role.pods_size(), role.expected()));
  if (role.has_topology()) *spec.mutable_topology() = role.topology();
  definition.add_roles()->set_allocated_request(role.release_demand());
}

}  // namespace

void KeepWorkload(const internal::Workload& workload, internal::JobDefinition& definition) {
  internal::Workload& kept = *definition.mutable_workload() = workload;
  if (!kept.wait_message().empty()) kept.set_wait_message(StorableText(workload.wait_message()));
  auto& roles = *kept.mutable_roles();
  const auto is_empty = [](const auto& role) {
    return role.pods().empty() && role.expected() == 0;
  };
  roles.erase(std::remove_if(roles.begin(), roles.end(), is_empty), roles.end());
  definition.clear_roles();
  definition.mutable_spec()->clear_roles();
  for (internal::Workload::Role& role : roles) AddRole(role, roles.size() == 1, definition);
}

internal::JobDefinition DefineWorkload(const internal::Workload& workload, const Rules& rules) {
  internal::JobDefinition definition;
  definition.set_owner(workload.owner().empty() ? "namespace:" + workload.namespace_()
                                                : workload.owner());
  definition.set_bridge(workload.bridge());
  definition.set_submit_micros(workload.create_micros());
  v1::JobSpec& spec = *definition.mutable_spec();
  spec.set_name(workload.name());
  spec.set_priority(workload.priority());
  spec.set_preemptible(workload.preemptible());
  if (workload.has_topology()) *spec.mutable_topology() = workload.topology();

  KeepWorkload(workload, definition);
  internal::Workload& kept = *definition.mutable_workload();

  const std::string home = rules.HomeOf(workload.namespace_());
  const Result<> joined =
      JoinQueue(workload.queue().empty() ? home : workload.queue(), rules, definition);
  if (joined) return definition;
  if (!workload.nodes().empty()) {
    // Pods that already run are counted somewhere, and left to run.
    if (joined.error().field.empty()) spec.set_queue(home);
    CapPodPriority(rules.queues.at(spec.queue()), definition);
    definition.set_time_limit_micros(workload.time_limit_micros());
  } else if (kept.wait_reason().empty()) {
    kept.set_wait_reason(reasons::kQueueRefused);
    kept.set_wait_message(joined.error().message);
  }
  return definition;
}

internal::Workload AsReported(const internal::JobDefinition& definition) {
  internal::Workload workload = definition.workload();
  for (int i = 0; i < workload.roles_size(); ++i) {
    *workload.mutable_roles(i)->mutable_demand() = definition.roles(i).request();
  }
  if (workload.wait_reason() == reasons::kQueueRefused) {
    workload.clear_wait_reason();
    workload.clear_wait_message();
  }
  return workload;
}

}  // namespace berth::control
