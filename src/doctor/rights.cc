#include "doctor/rights.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "base/text.h"
#include "schema/config_rules_access.h"

namespace berth::doctor {
namespace {

using Names = std::set<std::string>;

// In each field but the group, words are parted by spaces.
struct Rule {
  std::string_view group;
  std::string_view resources;
  std::string_view verbs;
  std::string_view names;
};

Names WholeCluster() { return {""}; }

template <typename List>
Names ListedOr(const List& listed, const Names& otherwise) {
  return listed.empty() ? otherwise : Names(listed.begin(), listed.end());
}

void Grant(const Names& namespaces, std::initializer_list<Rule> rules, Needs& needs) {
  for (const std::string& name_space : namespaces) {
    for (const Rule& rule : rules) {
      for (const std::string_view resource : Split(rule.resources, ' ')) {
        for (const std::string_view name : Split(rule.names, ' ')) {
          for (const std::string_view verb : Split(rule.verbs, ' ')) {
            needs.rights.insert({name_space, std::string(rule.group), std::string(resource),
                                 std::string(name), std::string(verb)});
          }
        }
      }
    }
  }
}

void NeedToRead(Needs& needs) {
  Grant(
      WholeCluster(),
      {{"", "nodes pods namespaces persistentvolumeclaims persistentvolumes", "list watch"},
       {"storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities", "list watch"},
       {"policy", "poddisruptionbudgets", "list watch"},
       {"scheduling.x-k8s.io", "podgroups", "list watch"},
       {"scheduling.volcano.sh", "podgroups", "list watch"},
       {"scheduling.k8s.io", "priorityclasses", "list watch"},
       {"batch", "jobs", "get"},
       {"jobset.x-k8s.io", "jobsets", "get"},
       {"", "services", "list"}},
      needs);
}

void NeedToSchedule(const Names& scope, Needs& needs) {
  Grant(scope,
        {{"", "pods", "get delete"},
         {"", "pods/binding pods/eviction", "create"},
         {"", "pods/status persistentvolumeclaims", "patch"},
         {"", "events", "create patch"},
         {"scheduling.x-k8s.io", "podgroups podgroups/status", "patch"},
         {"scheduling.volcano.sh", "podgroups podgroups/status", "patch"}},
        needs);
  Grant(WholeCluster(), {{"", "persistentvolumes", "patch"}}, needs);
}

void NeedToRunJobs(const Names& namespaces, Needs& needs) {
  Grant(namespaces,
        {{"", "pods", "create get patch delete deletecollection"},
         {"", "pods/binding", "create"},
         {"", "pods/log", "get"},
         {"", "pods/exec pods/attach pods/portforward", "get create"},
         {"", "events", "list"},
         {"", "secrets", "create"},
         {"", "services", "create get patch delete"},
         {"", "configmaps", "create get delete"},
         {"discovery.k8s.io", "endpointslices", "list"}},
        needs);
}

Names SecretsNamedIn(const v1::Config& config) {
  Names secrets;
  for (const v1::QueueConfig& queue : config.queues()) {
    secrets.insert(queue.secrets().begin(), queue.secrets().end());
    secrets.insert(queue.pull_secrets().begin(), queue.pull_secrets().end());
  }
  for (const v1::TemplateConfig& each : config.templates()) {
    const auto listed = each.spec().fields().find("imagePullSecrets");
    if (listed == each.spec().fields().end()) continue;
    for (const auto& secret : listed->second.list_value().values()) {
      const auto name = secret.struct_value().fields().find("name");
      if (name != secret.struct_value().fields().end()) secrets.insert(name->second.string_value());
    }
  }
  return secrets;
}

void NeedSecrets(const v1::Config& config, const Names& jobs, Needs& needs) {
  const Names secrets = SecretsNamedIn(config);
  for (const std::string& name : secrets) Grant(jobs, {{"", "secrets", "get", name}}, needs);
  for (const v1::PullSecretConfig& kept : config.kubernetes().pull_secrets()) {
    if (!secrets.empty()) Grant(jobs, {{"", "secrets", "patch", kept.name()}}, needs);
    if (const auto source = Split(kept.copy_of(), '/'); source.size() == 2) {
      Grant({std::string(source[0])}, {{"", "secrets", "get", source[1]}}, needs);
    }
  }
}

void NeedForPools(const v1::Config& config, const std::string& usual, Needs& needs) {
  for (const v1::PoolConfig& pool : config.pools()) {
    if (!pool.has_workers() && !pool.has_placeholders()) continue;
    const std::string& own =
        pool.has_workers() ? pool.workers().namespace_() : pool.placeholders().namespace_();
    const Names place = {own.empty() ? usual : own};
    needs.namespaces.insert(*place.begin());
    Grant(place,
          {{"", "pods", "create get delete deletecollection"},
           {"", "pods/binding", "create"},
           {"", "pods/status", "patch"},
           {"", "configmaps", "create get"}},
          needs);
    if (pool.has_workers()) Grant(place, {{"", "secrets", "create"}}, needs);
  }
}

void NeedForMatrice(const v1::MatriceConfig& matrice, bool makes_namespaces, Needs& needs) {
  const char* variable = std::getenv("JOB_NAMESPACE");
  Names actions(matrice.namespaces().begin(), matrice.namespaces().end());
  actions.insert(matrice.has_namespace_()                ? matrice.namespace_()
                 : variable != nullptr && *variable != 0 ? variable
                                                         : "matrice-jobs");
  if (makes_namespaces ||
      std::erase_if(actions, [](auto& name) { return name.contains('*'); }) > 0) {
    actions = WholeCluster();
  } else {
    needs.namespaces.insert(actions.begin(), actions.end());
  }
  NeedToRunJobs(actions, needs);
  Grant(actions, {{"", "secrets", "get patch", "berth-matrice matrice-registry"}}, needs);
}

void NeedForMonarch(const Names& meshes, Needs& needs) {
  Grant(WholeCluster(),
        {{"monarch.pytorch.org", "monarchmeshes", "get list watch"},
         {"", "services", "list watch"},
         {"apps", "statefulsets", "get list watch"}},
        needs);
  Grant(meshes,
        {{"monarch.pytorch.org", "monarchmeshes", "delete"},
         {"monarch.pytorch.org", "monarchmeshes/status", "patch"},
         {"", "pods services", "create get patch delete"}},
        needs);
}

void NeedLease(const std::string& flag, Needs& needs) {
  const std::vector<std::string_view> parts = Split(flag, '/');
  Grant({std::string(parts.size() == 2 ? parts.front() : "kube-system")},
        {{"coordination.k8s.io", "leases", "get create update patch",
          flag.empty() ? "berth" : parts.back()}},
        needs);
}

}  // namespace

std::string Right::Describe() const {
  return fmt::format("{} {}{}{}{}", verb, resource, group.empty() ? "" : "." + group,
                     name.empty() ? "" : " named " + name,
                     name_space.empty() ? "" : " in " + name_space);
}

bool Right::IsOptional() const {
  return resource.starts_with("podgroups") || resource == "jobsets";
}

Needs NeedsOf(const v1::Config& config, const Setup& setup, const std::string& home) {
  Needs needs;
  NeedToRead(needs);
  if (std::ranges::any_of(config.access().grants(), schema::NamesClusterUsers)) {
    Grant(WholeCluster(), {{"authentication.k8s.io", "tokenreviews", "create"}}, needs);
  }
  if (setup.observe) return needs;

  const v1::KubernetesConfig& kubernetes = config.kubernetes();
  const std::string& usual = kubernetes.has_namespace_() ? kubernetes.namespace_() : home;
  const Names scope = ListedOr(kubernetes.namespaces(), WholeCluster());
  Names jobs = {usual};
  for (const v1::QueueConfig& queue : config.queues()) {
    if (queue.has_job_namespace()) jobs.insert(queue.job_namespace());
  }
  if (kubernetes.create_namespaces()) {
    jobs = WholeCluster();
    Grant(jobs, {{"", "namespaces", "get create"}}, needs);
  } else {
    needs.namespaces = jobs;
  }

  if (!setup.is_agent) NeedToSchedule(scope, needs);
  NeedToRunJobs(jobs, needs);
  NeedSecrets(config, jobs, needs);
  NeedForPools(config, usual, needs);
  NeedLease(setup.lease, needs);
  // To label its own pod as the leader's.
  if (const auto pod = Split(setup.pod, '/'); pod.size() == 2) {
    Grant({std::string(pod[0])}, {{"", "pods", "patch"}}, needs);
  }
  const v1::BridgesConfig& bridges = config.bridges();
  if (bridges.has_clearml()) {
    Grant(jobs, {{"", "secrets", "get patch", "berth-clearml"}}, needs);
  }
  if (bridges.has_matrice()) {
    NeedForMatrice(bridges.matrice(), kubernetes.create_namespaces(), needs);
  }
  if (bridges.has_monarch()) NeedForMonarch(ListedOr(bridges.monarch().namespaces(), scope), needs);
  return needs;
}

}  // namespace berth::doctor
