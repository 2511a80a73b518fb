#include "schema/config_rules.h"

#include <gtest/gtest.h>

#include "schema/document.h"

namespace berth::schema {
namespace {

Result<> CheckYaml(const std::string& yaml) {
  v1::Config config;
  EXPECT_TRUE(Document::Parse("f", yaml).value().at(0).Fill(config)) << yaml;
  return CheckConfig(config);
}

TEST(CheckConfig, AcceptsATreeInAnyOrder) {
  EXPECT_TRUE(CheckYaml(R"(
version: 1
queues:
  - {name: vision, parent: research, guarantee: {gpuTypes: {h100: 8}}, limit: {gpus: 16}}
  - {name: research, weight: 2.5, defaultTime: 1h, maxTime: 2d, placement: spread}
scheduling: {policy: easy, grace: 0}
machine: {gpus: 2, gpuType: [a, b], memory: 1T})"));
}

TEST(CheckConfig, BlamesTheField) {
  for (const auto& [yaml, field] : std::vector<std::pair<std::string, std::string>>{
           {"version: 0", "version"},
           {"queues: [{weight: 1}]", "queues[0]"},
           {"queues: [{name: a}, {name: a}]", "queues[1].name"},
           {"queues: [{name: a, parent: b}]", "queues[0].parent"},
           {"queues: [{name: a, parent: a}]", "queues[0].parent"},
           {"queues: [{name: c, parent: a}, {name: a, parent: b}, {name: b, parent: a}]",
            "queues[1].parent"},
           {"queues: [{name: a, weight: 0}]", "queues[0].weight"},
           {"queues: [{name: a, guarantee: {gpus: 9}, limit: {gpus: 8}}]",
            "queues[0].guarantee.gpus"},
           {"queues: [{name: a, userLimit: {memory: 8}}]", "queues[0].userLimit.memory"},
           {"queues: [{name: a, defaultTime: 2h, maxTime: 1h}]", "queues[0].defaultTime"},
           {"queues: [{name: a, placement: packed}]", "queues[0].placement"},
           {"access: {grants: [{role: user}]}", "access.grants[0]"},
           {"access: {grants: [{role: agent, accounts: a}]}", "access.grants[0].role"},
           {"access: {grants: [{role: user, accounts: a, queues: b}]}",
            "access.grants[0].queues[0]"},
           {"access: {grants: [{role: user, groups: 'a*'}]}", "access.grants[0].groups[0]"},
           {"access: {grants: [{role: user, serviceAccounts: a}]}",
            "access.grants[0].serviceAccounts[0]"},
           {"access: {tokenLifetime: 2d, maxTokenLifetime: 1d}", "access.tokenLifetime"},
           {"retention: {auditEntries: 0}", "retention.auditEntries"},
           {"scheduling: {policy: fifo}", "scheduling.policy"},
           {"scheduling: {halfLife: 0}", "scheduling.halfLife"},
           {"topology: {levels: [{name: a}]}", "topology.levels[0]"},
           {"machine: {gpus: 3, gpuType: [a, b]}", "machine.gpuType"},
           {"kubernetes: {namespace: A}", "kubernetes.namespace"},
           {"scheduling: {evictionWarning: 5}", "scheduling.evictionWarning"},
           {"healing: {startTimeout: 0}", "healing.startTimeout"},
           {"healing: {nodeConditions: [A, B=false]}", "healing.nodeConditions[1]"},
           {"healing: {nodeConditions: =True}", "healing.nodeConditions[0]"},
           {"healing: {nodeConditions: Ready}", "healing.nodeConditions[0]"},
           {"healing: {nodeTimeout: soon}", "healing.nodeTimeout"},
           {"healing: {quarantine: {failures: 0}}", "healing.quarantine.failures"},
           {"healing: {quarantine: {window: 0}}", "healing.quarantine.window"},
           {"retention: {logs: 2d, jobs: 1d}", "retention.logs"},
           {"limits: {upload: 256}", "limits.upload"},
           {"registries: [{host: 'https://r.test'}]", "registries[0].host"},
           {"registries: [{host: registry}]", "registries[0].host"},
           {"registries: [{host: index.docker.io}]", "registries[0].host"},
           {"registries: [{host: r.test}, {host: r.test}]", "registries[1].host"},
           {"registries: [{host: r.test, caFile: ca.pem}]", "registries[0].caFile"},
           {"registries: [{host: r.test, otherHosts: '*.test'}]", "registries[0].otherHosts[0]"},
           {"queues: [{name: a, listedRegistriesOnly: true}]", "queues[0].listedRegistriesOnly"},
           {"queues: [{name: a, jobNamespace: A}]", "queues[0].jobNamespace"},
           {"queues: [{name: a, defaults: {image: A}}]", "queues[0].defaults.image"},
           {"queues: [{name: a, template: b}]", "queues[0].template"},
           {"queues: [{name: a, templates: b}]", "queues[0].templates[0]"},
           {"queues: [{name: a, secrets: a/b}]", "queues[0].secrets[0]"},
           {"queues: [{name: a, pullSecrets: A}]", "queues[0].pullSecrets[0]"},
           {"queues: [{name: a, volumes: [{name: v}]}]", "queues[0].volumes[0].source"},
           {"queues: [{name: a, volumes: [{name: v, source: {ephemeral: {}}}]}]",
            "queues[0].volumes[0].source.ephemeral"},
           {"queues: [{name: a, volumes: [{name: v, mountPath: v, source: {emptyDir: {}}}]}]",
            "queues[0].volumes[0].mountPath"},
           {"kubernetes: {pullSecrets: [{name: a}]}", "kubernetes.pullSecrets[0]"},
           {"kubernetes: {pullSecrets: [{name: a, copyOf: b}]}",
            "kubernetes.pullSecrets[0].copyOf"},
           {"kubernetes: {pullSecrets: [{name: a, file: /a}]}", "kubernetes.pullSecrets[0].name"},
           {"templates: [{name: a}, {name: a}]", "templates[1].name"},
           {"templates: [{name: a, gpuType: h100, spec: {nodeSelector: {a: b}}}]",
            "templates[0].spec.nodeSelector"},
           {"templates: [{name: a, metadata: {name: b}}]", "templates[0].metadata.name"},
           {"templates: [{name: a, metadata: {labels: {berth.dev/job: a}}}]",
            "templates[0].metadata.labels.berth.dev/job"},
           {"templates: [{name: a, metadata: {annotations: {a: true}}}]",
            "templates[0].metadata.annotations.a"},
       }) {
    const auto checked = CheckYaml(yaml);
    ASSERT_FALSE(checked) << yaml;
    EXPECT_EQ(checked.error().field, field);
  }
}

TEST(CheckConfig, RefusesInATemplateWhatBerthOwnsOrWouldIgnore) {
  for (const auto& [spec, field] : std::vector<std::pair<std::string, std::string>>{
           {"nodeName: a", "nodeName"},
           {"schedulerName: a", "schedulerName"},
           {"restartPolicy: Always", "restartPolicy"},
           {"affinity: {}", "affinity"},
           {"topologySpreadConstraints: []", "topologySpreadConstraints"},
           {"hostNetwork: true", "hostNetwork"},
           {"toleration: []", "toleration"},
           {"nodeSelector: {a: 1}", "nodeSelector.a"},
           {"tolerations: [{key: a, operator: exists}]", "tolerations[0].operator"},
           {"tolerations: [{effect: NoSchedule}]", "tolerations[0]"},
           {"tolerations: [{key: a, efect: NoSchedule}]", "tolerations[0].efect"},
           {"containers: {name: main}", "containers"},
           {"containers: [{image: a}]", "containers[0]"},
           {"containers: [{name: a}, {name: a}]", "containers[1].name"},
           {"containers: [{name: main, image: a}]", "containers[0].image"},
           {"containers: [{name: main, command: [a]}]", "containers[0].command"},
           {"containers: [{name: main, resources: {limits: {cpu: 1}}}]",
            "containers[0].resources.limits.cpu"},
           {"containers: [{name: main, env: [{name: A, value: 1}]}]", "containers[0].env[0].value"},
           {"containers: [{name: a, ports: [{containerPort: 1, hostPort: 1}]}]",
            "containers[0].ports[0].hostPort"},
           {"initContainers: [{name: main}]", "initContainers[0].name"},
           {"volumes: [{name: berth-shm, emptyDir: {}}]", "volumes[0].name"},
           {"volumes: [{name: a, ephemeral: {}}]", "volumes[0].ephemeral"},
       }) {
    const auto checked = CheckYaml("templates: [{name: a, spec: {" + spec + "}}]");
    ASSERT_FALSE(checked) << spec;
    EXPECT_EQ(checked.error().field, "templates[0].spec." + field);
  }
}

TEST(CheckConfig, AcceptsTemplatesAndWhatQueuesOffer) {
  const auto checked = CheckYaml(R"(
queues:
  - name: vision
    template: base
    pullSecrets: hub
    listedRegistriesOnly: true
    volumes: [{name: data, source: {persistentVolumeClaim: {claimName: data}}}]
templates:
  - name: base
    metadata: {annotations: {a: "true"}}
    spec:
      hostNetwork: false
      tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]
      containers: [{name: main, resources: {limits: {rdma/ib: 1}}}, {name: proxy, image: a}]
registries: [{host: "localhost:5000"}, {host: "[::1]:5000", otherHosts: auth}]
healing: {nodeConditions: "GpuBroken, GpuHealthy=False", nodeTimeout: 0}
kubernetes: {pullSecrets: [{name: hub, copyOf: berth/hub}]})");
  EXPECT_TRUE(checked) << checked.error().field << ": " << checked.error().message;
}

}  // namespace
}  // namespace berth::schema
