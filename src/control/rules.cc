#include "control/rules.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/text.h"
#include "schema/config_rules.h"
#include "schema/names.h"

namespace berth::control {
namespace {

using QueuesByName = std::map<std::string, const v1::QueueConfig*>;

core::Quota ToQuota(const v1::Quota& config) {
  std::map<std::string, std::string> amounts(config.resources().begin(), config.resources().end());
  if (config.has_cpu()) amounts.emplace(kCpu, config.cpu());
  if (config.has_memory()) amounts.emplace(kMemory, config.memory());
  if (config.has_pods()) amounts.emplace(kPods, std::to_string(config.pods()));

  core::Quota quota;
  for (const auto& [resource, text] : amounts) {
    quota.resources.push_back({resource, ParseAmount(resource, text).value()});
  }
  if (config.has_gpus()) quota.gpu_milli = ParseMilli(config.gpus()).value();
  for (const auto& [type, text] : schema::Sorted(config.gpu_types())) {
    quota.gpu_types.push_back({std::string(type), ParseMilli(text).value()});
  }
  return quota;
}

// The queue's ancestors from the top down, then itself.
std::vector<const v1::QueueConfig*> Lineage(const v1::QueueConfig& queue,
                                            const QueuesByName& queues) {
  std::vector<const v1::QueueConfig*> lineage = {&queue};
  while (!lineage.back()->parent().empty()) lineage.push_back(queues.at(lineage.back()->parent()));
  std::ranges::reverse(lineage);
  return lineage;
}

// A setting that is not given keeps its value.
void Take(const std::string& text, Duration& value) {
  if (!text.empty()) value = ParseDuration(text).value();
}

template <typename Item>
void Take(const google::protobuf::RepeatedPtrField<Item>& list, std::vector<Item>& value) {
  if (!list.empty()) value.assign(list.begin(), list.end());
}

void InheritGrants(const v1::QueueConfig& config, QueueRules& rules) {
  if (config.has_job_namespace()) rules.job_namespace = config.job_namespace();
  if (config.has_template_()) rules.own_template = config.template_();
  if (config.has_listed_registries_only()) {
    rules.listed_registries_only = config.listed_registries_only();
  }
  Take(config.templates(), rules.templates);
  Take(config.secrets(), rules.secrets);
  Take(config.pull_secrets(), rules.pull_secrets);
  Take(config.volumes(), rules.volumes);
}

void Inherit(const v1::QueueConfig& config, QueueRules& rules, core::Queue& queue) {
  if (config.has_default_time()) rules.default_time = ParseDuration(config.default_time()).value();
  if (config.has_max_time()) rules.max_time = ParseDuration(config.max_time()).value();
  if (config.has_max_priority()) {
    rules.max_priority = std::min(config.max_priority(), rules.max_priority.value_or(INT32_MAX));
  }
  const v1::QueueDefaults& defaults = config.defaults();
  if (defaults.has_cpu()) {
    rules.default_requests[std::string(kCpu)] = ParseMilli(defaults.cpu()).value();
  }
  if (defaults.has_memory()) {
    rules.default_requests[std::string(kMemory)] = ParseBytes(defaults.memory()).value();
  }
  if (defaults.has_image()) rules.default_image = defaults.image();
  Take(config.namespaces(), rules.namespaces);
  InheritGrants(config, rules);
  if (config.has_placement()) {
    queue.packing = config.placement() == "spread" ? core::Packing::kSpread : core::Packing::kPack;
  }
}

void AddQueue(const v1::QueueConfig& config, const QueuesByName& all, Rules& rules) {
  core::Queue queue{
      .name = config.name(),
      .parent = config.parent(),
      .weight = config.has_weight() ? config.weight() : 1,
      .guarantee = ToQuota(config.guarantee()),
      .limit = ToQuota(config.limit()),
      .user_limit = ToQuota(config.user_limit()),
      .node_selector = {config.node_selector().begin(), config.node_selector().end()},
  };
  for (const v1::QueueConfig* ancestor : Lineage(config, all)) {
    Inherit(*ancestor, rules.queues[config.name()], queue);
  }
  if (!queue.parent.empty()) rules.queues[queue.parent].children.push_back(queue.name);
  rules.policy.queues.push_back(std::move(queue));
}

void ApplyScheduling(const v1::SchedulingConfig& config, Rules& rules) {
  core::Policy& policy = rules.policy;
  if (config.policy() == "fcfs") policy.order = core::Order::kFcfs;
  if (config.policy() == "easy") policy.order = core::Order::kEasy;
  if (config.policy() == "shortest") policy.order = core::Order::kShortest;
  Take(config.ageing(), policy.ageing);
  Take(config.half_life(), policy.half_life);
  Take(config.reservation_timeout(), policy.reservation_patience);
  Take(config.grace(), rules.grace);
  Take(config.eviction_warning(), rules.eviction_warning);
}

void ApplyHealing(const v1::HealingConfig& config, HealingRules& rules) {
  if (config.has_restarts()) rules.restarts = config.restarts();
  Take(config.start_timeout(), rules.start_timeout);
  for (const std::string& condition : config.node_conditions()) {
    rules.node_conditions.push_back(condition.contains('=') ? condition : condition + "=True");
  }
  Take(config.node_timeout(), rules.node_timeout);
  const v1::QuarantineConfig& quarantine = config.quarantine();
  if (quarantine.has_failures()) rules.quarantine_failures = quarantine.failures();
  Take(quarantine.window(), rules.quarantine_window);
  Take(quarantine.duration(), rules.quarantine_time);
  if (quarantine.has_max_nodes()) rules.most_quarantined = quarantine.max_nodes();
}

}  // namespace

Result<const QueueRules*> Rules::FindOpenQueue(const std::string& name) const {
  const auto found = queues.find(name);
  if (found == queues.end()) {
    std::vector<std::string> names;
    for (const auto& [known, queue] : queues) {
      if (queue.children.empty()) names.push_back(known);
    }
    return Fail(ErrorCode::kRefused, "there is no queue \"{}\": {}", name,
                Suggest(name, names, "choose " + Enumerate(names, "or")));
  }
  if (!found->second.children.empty()) {
    return Fail(ErrorCode::kRefused, "queue {} only groups other queues: choose {}", name,
                Enumerate(found->second.children, "or"));
  }
  return &found->second;
}

// A queue that is no longer configured may still have jobs that ended, and usage.
std::vector<std::string> Rules::Subtree(const std::string& name) const {
  std::vector<std::string> names = {name};
  for (size_t i = 0; i < names.size(); ++i) {
    const auto found = queues.find(names[i]);
    if (found == queues.end()) continue;
    names.insert(names.end(), found->second.children.begin(), found->second.children.end());
  }
  return names;
}

bool QueueRules::Admits(const std::string& name_space) const {
  return namespaces.empty() || std::ranges::count(namespaces, name_space) > 0;
}

std::string Rules::HomeOf(const std::string& name_space) const {
  const auto namesake = queues.find(name_space);
  if (namesake != queues.end() && namesake->second.children.empty() &&
      namesake->second.Admits(name_space)) {
    return name_space;
  }
  for (const core::Queue& listed : policy.queues) {
    const QueueRules& queue = queues.at(listed.name);
    if (queue.children.empty() && !queue.namespaces.empty() && queue.Admits(name_space)) {
      return listed.name;
    }
  }
  return std::string(schema::kDefaultQueue);
}

Rules ToRules(const v1::Config& config) {
  v1::QueueConfig implied;
  implied.set_name(std::string(schema::kDefaultQueue));
  QueuesByName all = {{implied.name(), &implied}};
  for (const v1::QueueConfig& queue : config.queues()) all[queue.name()] = &queue;

  Rules rules;
  for (const v1::QueueConfig& queue : config.queues()) AddQueue(queue, all, rules);
  if (all.at(implied.name()) == &implied) AddQueue(implied, all, rules);
  rules.pools = ToPoolRules(config);
  rules.has_pools = !config.pools().empty();
  ApplyScheduling(config.scheduling(), rules);
  ApplyHealing(config.healing(), rules.healing);
  Take(config.templates(), rules.templates);
  rules.webhooks.assign(config.webhooks().begin(), config.webhooks().end());
  for (const v1::RegistryConfig& registry : config.registries()) {
    rules.registries.push_back(ToLower(registry.host()));
  }
  Take(config.retention().logs(), rules.logs_kept);
  Take(config.retention().jobs(), rules.jobs_kept);
  Take(config.retention().audit(), rules.audit_kept);
  if (config.retention().has_audit_entries())
    rules.audit_entries = config.retention().audit_entries();
  if (config.limits().has_waiting_jobs_per_user()) {
    rules.most_waiting = config.limits().waiting_jobs_per_user();
  }
  if (config.limits().has_upload())
    rules.upload_limit = ParseBytes(config.limits().upload()).value();
  if (config.limits().has_output())
    rules.output_limit = ParseBytes(config.limits().output()).value();
  for (const v1::TopologyLevel& level : config.topology().levels()) {
    rules.policy.topology.push_back({level.name(), level.label()});
  }
  return rules;
}

Result<> CheckPriority(const v1::JobSpec& spec, const QueueRules& queue) {
  if (spec.priority() <= queue.max_priority.value_or(INT32_MAX)) return {};
  return Refuse("priority",
                "{} is over queue {}'s maximum of {}: ask for less, or use another queue",
                spec.priority(), spec.queue(), *queue.max_priority);
}

Result<> ApplyTimeLimit(std::optional<Duration> stated, const QueueRules& queue,
                        internal::JobDefinition& definition) {
  if (stated && queue.max_time && *stated > *queue.max_time) {
    return Refuse("time", "{} is over queue {}'s maximum of {}: ask for less, or use another queue",
                  FormatDuration(*stated), definition.spec().queue(),
                  FormatDuration(*queue.max_time));
  }
  std::optional<Duration> limit = stated ? stated : queue.default_time;
  if (queue.max_time) limit = std::min(limit.value_or(*queue.max_time), *queue.max_time);
  if (!limit) return {};
  definition.set_time_limit_micros(limit->count());
  if (!definition.spec().has_time()) definition.mutable_spec()->set_time(FormatDuration(*limit));
  return {};
}

}  // namespace berth::control
