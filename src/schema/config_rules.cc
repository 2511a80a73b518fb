#include "schema/config_rules.h"

#include <map>
#include <set>

#include "base/files.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/time.h"
#include "schema/config_rules_access.h"
#include "schema/config_rules_limits.h"
#include "schema/config_rules_pods.h"
#include "schema/config_rules_pools.h"
#include "schema/config_rules_service_bridges.h"
#include "schema/config_rules_worker_bridges.h"
#include "schema/document.h"
#include "schema/field_checks.h"
#include "schema/job_rules.h"
#include "schema/names.h"
#include "schema/webhook_rules.h"

namespace berth::schema {
namespace {

using Queues = std::map<std::string, const v1::QueueConfig*>;
// By the path of the field within a quota.
using Amounts = std::map<std::string, int64_t>;

constexpr uint32_t kMostMachineGpus = 1024;

// For the messages that have optional `cpu` and `memory`.
template <typename Message>
Result<Amounts> ParseCpuAndMemory(const Message& message) {
  Amounts amounts;
  if (message.has_cpu()) {
    BERTH_ASSIGN(amounts["cpu"], InField(kCpu, ParseMilli(message.cpu())));
  }
  if (message.has_memory()) {
    BERTH_ASSIGN(amounts["memory"], InField(kMemory, ParseBytes(message.memory())));
  }
  return amounts;
}

Result<Amounts> ParseQuota(const v1::Quota& quota) {
  BERTH_ASSIGN(Amounts amounts, ParseCpuAndMemory(quota));
  if (quota.has_gpus()) {
    BERTH_ASSIGN(amounts["gpus"], InField("gpus", ParseMilli(quota.gpus())));
  }
  for (const auto& [type, text] : Sorted(quota.gpu_types())) {
    const std::string field = fmt::format("gpuTypes.{}", type);
    BERTH_ASSIGN(const int64_t milli, InField(field, ParseMilli(text)));
    if (!amounts.emplace("gpuTypes." + ToLower(type), milli).second) {
      return InField<Amounts>(field, Invalid("this type is given twice: remove one"));
    }
  }
  BERTH_ASSIGN(const Amounts others, InField("resources", ParseResources(quota.resources())));
  for (const auto& [name, amount] : others) amounts["resources." + name] = amount;
  if (quota.has_pods()) amounts["pods"] = quota.pods();
  return amounts;
}

Result<> CheckQuotas(const v1::QueueConfig& queue) {
  BERTH_ASSIGN(const Amounts guarantee, InField("guarantee", ParseQuota(queue.guarantee())));
  BERTH_ASSIGN(const Amounts limit, InField("limit", ParseQuota(queue.limit())));
  BERTH_TRY(InField("userLimit", ParseQuota(queue.user_limit())));
  for (const auto& [field, amount] : guarantee) {
    if (const auto most = limit.find(field); most != limit.end() && amount > most->second) {
      return InField<void>(
          "guarantee." + field,
          Invalid("this is above the queue's limit: lower it, or raise the limit"));
    }
  }
  return {};
}

Result<> CheckTimes(const v1::QueueConfig& queue) {
  Duration longest = Duration::max();
  if (queue.has_max_time()) {
    BERTH_ASSIGN(longest, InField("maxTime", ParseTimeLimit(queue.max_time())));
  }
  if (!queue.has_default_time()) return {};
  BERTH_ASSIGN(const Duration usual, InField("defaultTime", ParseTimeLimit(queue.default_time())));
  if (usual <= longest) return {};
  return InField<void>("defaultTime", Invalid("{} is above the maxTime of {}: lower it",
                                              queue.default_time(), queue.max_time()));
}

Result<> CheckParent(const v1::QueueConfig& queue, const Queues& queues) {
  if (queue.parent() != kDefaultQueue && !queues.contains(queue.parent())) {
    std::vector<std::string> names;
    for (const auto& entry : queues) names.push_back(entry.first);
    return Invalid("there is no queue \"{}\": {}", Printable(queue.parent()),
                   Suggest(queue.parent(), names, "add it to queues"));
  }
  auto above = queues.find(queue.parent());
  for (size_t steps = 0; above != queues.end() && steps < queues.size(); ++steps) {
    if (above->second == &queue) return Invalid("this puts {} below itself", queue.name());
    above = queues.find(above->second->parent());
  }
  return {};
}

Result<> CheckNamespaces(const google::protobuf::RepeatedPtrField<std::string>& names) {
  for (int i = 0; i < names.size(); ++i) {
    BERTH_TRY(InField(fmt::format("namespaces[{}]", i), CheckDnsLabel(names[i])));
  }
  return {};
}

Result<> CheckKubernetes(const v1::KubernetesConfig& config) {
  if (config.has_namespace_()) BERTH_TRY(InField("namespace", CheckDnsLabel(config.namespace_())));
  for (int i = 0; i < config.scheduler_names_size(); ++i) {
    BERTH_TRY(InField(fmt::format("schedulerNames[{}]", i), CheckName(config.scheduler_names(i))));
  }
  BERTH_TRY(CheckNamespaces(config.namespaces()));
  return InField("nodeSelector", CheckLabels(config.node_selector()));
}

Result<> CheckQueue(const v1::QueueConfig& queue, const Queues& queues) {
  if (queue.name().empty()) return Invalid("a queue needs a name");
  BERTH_TRY(InField("name", CheckName(queue.name())));
  if (queues.at(queue.name()) != &queue) {
    return InField<void>("name", Invalid("another queue is named {}: rename one", queue.name()));
  }
  if (queue.has_parent()) BERTH_TRY(InField("parent", CheckParent(queue, queues)));
  if (queue.has_weight() && queue.weight() <= 0) {
    return InField<void>("weight", Invalid("this must be above 0"));
  }
  BERTH_TRY(CheckQuotas(queue));
  BERTH_TRY(CheckTimes(queue));
  BERTH_TRY(CheckNamespaces(queue.namespaces()));
  BERTH_TRY(InField("defaults", ParseCpuAndMemory(queue.defaults())));
  if (queue.has_placement()) {
    BERTH_TRY(InField("placement", CheckChoice(queue.placement(), {"pack", "spread"})));
  }
  return InField("nodeSelector", CheckLabels(queue.node_selector()));
}

Result<> CheckScheduling(const v1::SchedulingConfig& config) {
  if (config.has_policy()) {
    BERTH_TRY(
        InField("policy", CheckChoice(config.policy(), {"fair", "shortest", "easy", "fcfs"})));
  }
  if (config.has_ageing()) BERTH_TRY(InField("ageing", ParsePeriod(config.ageing())));
  if (config.has_half_life()) BERTH_TRY(InField("halfLife", ParsePeriod(config.half_life())));
  if (config.has_reservation_timeout()) {
    BERTH_TRY(InField("reservationTimeout", ParsePeriod(config.reservation_timeout())));
  }
  if (config.has_grace()) BERTH_TRY(InField("grace", ParseDuration(config.grace())));
  if (config.has_eviction_warning()) {
    BERTH_TRY(InField("evictionWarning", ParseDuration(config.eviction_warning())));
  }
  return {};
}

Result<> CheckNodeCondition(std::string_view condition) {
  const size_t equals = condition.find('=');
  const std::string_view type = condition.substr(0, equals);
  const std::string_view status =
      equals == std::string_view::npos ? "True" : condition.substr(equals + 1);
  if (!CheckLabelKey(type)) {
    return Invalid("\"{}\" is not a condition: write one like GpuBroken or GpuHealthy=False",
                   Printable(condition));
  }
  BERTH_TRY(CheckChoice(status, {"True", "False", "Unknown"}));
  if (type == "Ready" && status == "True") {
    return Invalid("every healthy node is Ready, and one that is not is always lost: remove this");
  }
  return {};
}

Result<> CheckQuarantine(const v1::QuarantineConfig& config) {
  if (config.has_failures() && config.failures() == 0) {
    return InField<void>("failures",
                         Invalid("this must be above 0: to quarantine no node, set maxNodes to 0"));
  }
  if (config.has_window()) BERTH_TRY(InField("window", ParsePeriod(config.window())));
  if (config.has_duration()) BERTH_TRY(InField("duration", ParsePeriod(config.duration())));
  return {};
}

Result<> CheckHealing(const v1::HealingConfig& config) {
  if (config.has_start_timeout()) {
    BERTH_TRY(InField("startTimeout", ParsePeriod(config.start_timeout())));
  }
  for (int i = 0; i < config.node_conditions_size(); ++i) {
    BERTH_TRY(InField(fmt::format("nodeConditions[{}]", i),
                      CheckNodeCondition(config.node_conditions(i))));
  }
  if (config.has_node_timeout()) {
    BERTH_TRY(InField("nodeTimeout", ParseDuration(config.node_timeout())));
  }
  return InField("quarantine", CheckQuarantine(config.quarantine()));
}

Result<> CheckRetention(const v1::RetentionConfig& config) {
  if (config.has_logs()) BERTH_TRY(InField("logs", ParsePeriod(config.logs())));
  if (config.has_jobs()) BERTH_TRY(InField("jobs", ParsePeriod(config.jobs())));
  if (config.has_audit()) BERTH_TRY(InField("audit", ParsePeriod(config.audit())));
  if (config.has_audit_entries() && config.audit_entries() == 0) {
    return InField<void>("auditEntries", Invalid("this must be above 0"));
  }
  if (config.has_logs() && config.has_jobs() &&
      ParseDuration(config.logs()).value() > ParseDuration(config.jobs()).value()) {
    return InField<void>(
        "logs",
        Invalid("logs go with their job, after {}: lower this, or raise jobs", config.jobs()));
  }
  return {};
}

Result<> CheckLevels(const v1::TopologyConfig& topology) {
  std::set<std::string> names;
  std::set<std::string> labels;
  for (int i = 0; i < topology.levels_size(); ++i) {
    const v1::TopologyLevel& level = topology.levels(i);
    const std::string field = fmt::format("levels[{}]", i);
    if (level.name().empty() || level.label().empty()) {
      return InField<void>(field, Invalid("a level needs a name and a label"));
    }
    BERTH_TRY(InField(field + ".name", CheckName(level.name())));
    BERTH_TRY(InField(field + ".label", CheckLabelKey(level.label())));
    if (!names.insert(level.name()).second || !labels.insert(level.label()).second) {
      return InField<void>(field, Invalid("another level has this name or label: remove one"));
    }
  }
  return {};
}

Result<> CheckMachine(const v1::MachineConfig& machine) {
  if (machine.has_name()) BERTH_TRY(InField("name", CheckName(machine.name())));
  BERTH_TRY(ParseCpuAndMemory(machine));
  if (machine.gpus() > kMostMachineGpus) {
    return InField<void>("gpus", Invalid("a machine has at most {} GPUs", kMostMachineGpus));
  }
  const auto types = static_cast<uint32_t>(machine.gpu_type_size());
  if (machine.has_gpus() && types > 1 && types != machine.gpus()) {
    return InField<void>("gpuType", Invalid("{} types for {}: give one type, or one for each GPU",
                                            types, Count(machine.gpus(), "GPU")));
  }
  BERTH_TRY(InField("resources", ParseResources(machine.resources())));
  return InField("labels", CheckLabels(machine.labels()));
}

}  // namespace

Result<> CheckConfig(const v1::Config& config) {
  if (config.has_version()) BERTH_TRY(InField("version", CheckVersion(config.version())));
  Queues queues;
  for (const v1::QueueConfig& queue : config.queues()) queues.emplace(queue.name(), &queue);
  for (int i = 0; i < config.queues_size(); ++i) {
    BERTH_TRY(InField(fmt::format("queues[{}]", i), CheckQueue(config.queues(i), queues)));
  }
  BERTH_TRY(InField("scheduling", CheckScheduling(config.scheduling())));
  BERTH_TRY(InField("topology", CheckLevels(config.topology())));
  BERTH_TRY(InField("machine", CheckMachine(config.machine())));
  BERTH_TRY(InField("kubernetes", CheckKubernetes(config.kubernetes())));
  BERTH_TRY(InField("healing", CheckHealing(config.healing())));
  BERTH_TRY(InField("retention", CheckRetention(config.retention())));
  BERTH_TRY(InField("limits", CheckLimits(config.limits())));
  BERTH_TRY(InField("access", CheckAccess(config)));
  BERTH_TRY(CheckServiceBridges(config));
  BERTH_TRY(CheckPodSettings(config));
  BERTH_TRY(CheckWebhooks(config));
  BERTH_TRY(CheckPoolSettings(config));
  return CheckWorkerBridges(config);
}

Result<v1::Config> ReadConfigFile(const std::string& path,
                                  Result<> (*check_more)(const v1::Config&)) {
  BERTH_ASSIGN(std::string bytes, ReadFile(path));
  BERTH_ASSIGN(const std::vector<Document> documents, Document::Parse(path, std::move(bytes)));
  v1::Config config;
  if (documents.empty()) return config;
  if (documents.size() > 1) {
    return std::unexpected(documents[1].Locate(
        Invalid("a config is one document: remove the --- above this line").error()));
  }
  BERTH_TRY(documents[0].Fill(config));
  Result<> checked = CheckConfig(config);
  if (checked && check_more != nullptr) checked = check_more(config);
  if (!checked) {
    return std::unexpected(documents[0].Locate(std::move(checked).error()));
  }
  return config;
}

}  // namespace berth::schema
