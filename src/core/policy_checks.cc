// Scheduler::Validate: what makes a policy contradict itself.

#include <cmath>
#include <map>
#include <set>

#include "core/scheduler.h"
#include "core/topology.h"

namespace berth::core {
namespace {

// Each amount of a quota, under a name for messages.
std::map<std::string, int64_t> AmountsOf(const Quota& quota) {
  std::map<std::string, int64_t> amounts;
  for (const Amount& amount : quota.resources) amounts[amount.resource] = amount.value;
  if (quota.gpu_milli) amounts["GPUs"] = *quota.gpu_milli;
  for (const GpuTypeAmount& each : quota.gpu_types) amounts[each.type + " GPUs"] = each.milli;
  return amounts;
}

Result<> ValidateQuota(const Quota& quota) {
  for (const auto& [name, amount] : AmountsOf(quota)) {
    if (amount < 0) return Invalid("the amount of {} is negative; use 0 for none", name);
  }
  if (std::ranges::count(quota.gpu_types, "", &GpuTypeAmount::type) > 0) {
    return Invalid("a GPU type has no name");
  }
  return {};
}

Result<> ValidateGuarantee(const Queue& queue, const Queue& above) {
  const auto limits = AmountsOf(above.limit);
  for (const auto& [name, amount] : AmountsOf(queue.guarantee)) {
    if (const auto limit = limits.find(name); limit != limits.end() && amount > limit->second) {
      return Invalid(
          "queue {} is guaranteed more {} than the limit of queue {} allows; lower the "
          "guarantee or raise the limit",
          queue.name, name, above.name);
    }
  }
  return {};
}

Result<> ValidateQueue(const Queue& queue, const std::map<std::string, const Queue*>& queues) {
  if (!std::isfinite(queue.weight) || queue.weight < 0) {
    return InField<void>("weight", Invalid("a weight must be 0 or more"));
  }
  BERTH_TRY(InField("guarantee", ValidateQuota(queue.guarantee)));
  BERTH_TRY(InField("limit", ValidateQuota(queue.limit)));
  BERTH_TRY(InField("userLimit", ValidateQuota(queue.user_limit)));
  const Queue* above = &queue;
  for (size_t steps = 0; steps <= queues.size(); ++steps) {
    BERTH_TRY(InField("guarantee", ValidateGuarantee(queue, *above)));
    if (above->parent.empty()) return {};
    const auto parent = queues.find(above->parent);
    if (parent == queues.end() && above != &queue) return {};  // that queue is blamed in its turn
    if (parent == queues.end()) {
      return InField<void>("parent", Invalid("there is no queue {}; list it too", queue.parent));
    }
    above = parent->second;
  }
  return InField<void>("parent", Invalid("the parents of queue {} form a circle", queue.name));
}

Result<> ValidateLevels(const std::vector<TopologyLevel>& levels) {
  std::set<std::string> names{std::string(kHostLevel)};
  for (size_t i = 0; i < levels.size(); ++i) {
    const std::string field = fmt::format("topology[{}]", i);
    if (levels[i].name.empty() || levels[i].label.empty()) {
      return InField<void>(field, Invalid("a level needs both a name and a node label"));
    }
    if (!names.insert(levels[i].name).second) {
      return InField<void>(field + ".name",
                           Invalid("there already is a level {}; leave this one out "
                                   "or rename it",
                                   levels[i].name));
    }
  }
  return {};
}

}  // namespace

Result<> Scheduler::Validate(const Policy& policy) {
  for (const auto& [field, length] :
       {std::pair("ageing", policy.ageing), std::pair("halfLife", policy.half_life),
        std::pair("reservationPatience", policy.reservation_patience),
        std::pair("reservationLapse", policy.reservation_lapse)}) {
    if (length <= Duration::zero() || length > std::chrono::years(1000)) {
      return InField<void>(field, Invalid("this must be a length of time above 0"));
    }
  }
  std::map<std::string, const Queue*> queues;
  for (size_t i = 0; i < policy.queues.size(); ++i) {
    const Queue& queue = policy.queues[i];
    const std::string field = fmt::format("queues[{}].name", i);
    if (queue.name.empty()) return InField<void>(field, Invalid("a queue needs a name"));
    if (!queues.emplace(queue.name, &queue).second) {
      return InField<void>(field, Invalid("there already is a queue {}", queue.name));
    }
  }
  for (size_t i = 0; i < policy.queues.size(); ++i) {
    BERTH_TRY(InField(fmt::format("queues[{}]", i), ValidateQueue(policy.queues[i], queues)));
  }
  return ValidateLevels(policy.topology);
}

}  // namespace berth::core
