#include "bridges/monarch/terms.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "bridges/monarch/names.h"
#include "schema/job_rules.h"

namespace berth::bridges::monarch {
namespace {

constexpr const char* kPreemptibleKey = "berth.dev/preemptible";
constexpr const char* kKueueTimeKey = "kueue.x-k8s.io/max-exec-time-seconds";
constexpr const char* kKueueQueueKey = "kueue.x-k8s.io/queue-name";
constexpr std::chrono::seconds kShortestLimit(1);
// Only an admission policy reads it.
constexpr std::string_view kOwnerKey = "berth.dev/owner";

constexpr std::array<std::string_view, 7> kTermKeys = {kQueueKey,
                                                       kTimeKey,
                                                       kPreemptibleKey,
                                                       "berth.dev/topology-required",
                                                       "berth.dev/topology-preferred",
                                                       kKueueQueueKey,
                                                       kKueueTimeKey};

// Each would take the pods out of the mesh's gang.
constexpr std::array<std::string_view, 8> kGangKeys = {kGangKey,
                                                       kGangSizeKey,
                                                       "scheduling.x-k8s.io/pod-group",
                                                       "scheduling.k8s.io/group-name",
                                                       "scheduling.volcano.sh/group-name",
                                                       "kueue.x-k8s.io/pod-group-name",
                                                       "fluence.pod-group",
                                                       "fluence.group-size"};

Result<> CheckKey(std::string_view key, bool is_on_pods) {
  if (std::ranges::count(kGangKeys, key) > 0 && (is_on_pods || key.starts_with("berth.dev/"))) {
    return Invalid("a mesh is one gang by itself: remove {}", key);
  }
  if (is_on_pods && key.starts_with("container.apparmor.security.beta.kubernetes.io/")) {
    return Invalid("a mesh's pods cannot have {}: remove it", Printable(key));
  }
  if (!key.starts_with("berth.dev/") || key == kOwnerKey) return {};
  return Invalid(
      "a mesh cannot have {}: {}", Printable(key),
      Suggest(key, std::vector<std::string>(kTermKeys.begin(), kTermKeys.end()), "remove it"));
}

// A label wins over an annotation, as it does on a pod.
Result<> Gather(kube::Json metadata, bool is_on_pods, Terms& terms) {
  for (const char* kind : {"annotations", "labels"}) {
    for (const auto& [key, value] : metadata[kind].fields()) {
      if (std::ranges::count(kTermKeys, key) > 0) {
        terms.stated[std::string(key)] = value.literal();
      } else {
        BERTH_TRY(CheckKey(key, is_on_pods));
      }
    }
  }
  return {};
}

Result<std::string> ChooseQueue(const std::string& name_space, const Terms& terms,
                                const Policy& policy) {
  const std::vector<std::string> allowed(policy.bridge.queues().begin(),
                                         policy.bridge.queues().end());
  std::string name = allowed.empty() ? policy.rules.HomeOf(name_space) : allowed.front();
  // Kueue's queues need not be Berth's, and it gives "default" to whatever names none.
  if (const auto hint = terms.stated.find(kKueueQueueKey);
      hint != terms.stated.end() && hint->second != "default" &&
      policy.rules.queues.contains(hint->second)) {
    name = hint->second;
  }
  if (terms.stated.contains(kQueueKey)) name = Printable(terms.stated.at(kQueueKey));
  if (!allowed.empty() && std::ranges::count(allowed, name) == 0) {
    return Invalid("meshes may not use queue \"{}\": choose {}", name, Enumerate(allowed, "or"));
  }
  BERTH_ASSIGN(const control::QueueRules* queue, policy.rules.FindOpenQueue(name));
  if (!queue->Admits(name_space)) {
    return Invalid("namespace {} may not use queue {}: name another in the label {}", name_space,
                   name, kQueueKey);
  }
  return name;
}

// The scheduler would refuse these too, but only once the pods that run had been replaced.
Result<> CheckValues(const Terms& terms) {
  for (const auto& [key, value] : terms.stated) {
    if (key == kPreemptibleKey && ToLower(value) != "true" && ToLower(value) != "false") {
      return InField<void>(key, Invalid("write true or false"));
    }
    if (key.starts_with("berth.dev/topology-") && value.empty()) {
      return InField<void>(key, Invalid("name a level or a node label"));
    }
  }
  return {};
}

// The shorter of Berth's limit and Kueue's, as on a pod.
Result<std::optional<Duration>> TakeStatedTime(Terms& terms) {
  std::optional<Duration> stated;
  if (const auto own = terms.stated.extract(kTimeKey)) {
    BERTH_ASSIGN(stated, InField(kTimeKey, schema::ParseTimeLimit(own.mapped())));
  }
  if (const auto kueues = terms.stated.extract(kKueueTimeKey)) {
    const Duration limit = std::chrono::seconds(ParseNumber<int32_t>(kueues.mapped()).value_or(0));
    if (limit <= Duration::zero()) {
      return InField<std::optional<Duration>>(kKueueTimeKey,
                                              Invalid("write a whole number above 0"));
    }
    stated = std::min(stated.value_or(limit), limit);
  }
  return stated;
}

Result<Duration> ChooseTime(std::optional<Duration> stated, const Terms& terms,
                            const Policy& policy) {
  internal::JobDefinition job;
  job.mutable_spec()->set_queue(terms.queue);
  BERTH_TRY(control::ApplyTimeLimit(stated, policy.rules.queues.at(terms.queue), job));
  if (job.time_limit_micros() > 0) return Duration(job.time_limit_micros());
  return ParseDuration(policy.bridge.default_time());
}

}  // namespace

Policy::Policy(const v1::Config& config, const std::string& own_namespace)
    : bridge(config.bridges().monarch()),
      kubernetes(config.kubernetes()),
      rules(control::ToRules(config)),
      job_namespace(kubernetes.namespace_().empty() ? own_namespace : kubernetes.namespace_()) {
  if (!bridge.has_default_time()) bridge.set_default_time("7d");
  if (!bridge.has_max_replicas()) bridge.set_max_replicas(4096);
}

bool Policy::Serves(const std::string& name_space) const {
  const auto& served = bridge.namespaces().empty() ? kubernetes.namespaces() : bridge.namespaces();
  return served.empty() || std::ranges::count(served, name_space) > 0;
}

std::string TimeText(Duration limit) {
  std::string brief = FormatDuration(limit);
  if (ParseDuration(brief).value_or(Duration()) == limit) return brief;
  return fmt::format("{}s", std::chrono::ceil<std::chrono::seconds>(limit).count());
}

Result<Terms> ReadTerms(kube::Json mesh_metadata, kube::Json pod_metadata, const Policy& policy) {
  Terms terms;
  BERTH_TRY(InField("metadata", Gather(mesh_metadata, false, terms)));
  BERTH_TRY(InField("spec.podTemplate.metadata", Gather(pod_metadata, true, terms)));
  BERTH_ASSIGN(terms.queue, ChooseQueue(mesh_metadata["namespace"].string(), terms, policy));
  BERTH_TRY(CheckValues(terms));
  BERTH_ASSIGN(const std::optional<Duration> stated_time, TakeStatedTime(terms));
  BERTH_ASSIGN(const Duration limit, ChooseTime(stated_time, terms, policy));
  terms.time_limit = std::max(std::chrono::floor<std::chrono::seconds>(limit), kShortestLimit);
  terms.states_time = stated_time.has_value();
  terms.annotations = terms.stated;
  terms.annotations.erase(kKueueQueueKey);
  terms.annotations[kQueueKey] = terms.queue;
  terms.annotations[kTimeKey] = TimeText(terms.time_limit);
  return terms;
}

}  // namespace berth::bridges::monarch
