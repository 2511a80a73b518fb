#include "schema/config_rules.h"

#include <gtest/gtest.h>

#include "schema/document.h"

namespace berth::schema {
namespace {

Result<> Check(const std::string& yaml) {
  v1::Config config;
  EXPECT_TRUE(Document::Parse("f", yaml).value().at(0).Fill(config)) << yaml;
  return CheckConfig(config);
}

TEST(CheckConfig, AcceptsATreeInAnyOrder) {
  EXPECT_TRUE(Check(R"(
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
           {"scheduling: {policy: fifo}", "scheduling.policy"},
           {"scheduling: {halfLife: 0}", "scheduling.halfLife"},
           {"topology: {levels: [{name: a}]}", "topology.levels[0]"},
           {"machine: {gpus: 3, gpuType: [a, b]}", "machine.gpuType"},
           {"kubernetes: {namespace: A}", "kubernetes.namespace"},
       }) {
    const auto checked = Check(yaml);
    ASSERT_FALSE(checked) << yaml;
    EXPECT_EQ(checked.error().field, field);
  }
}

}  // namespace
}  // namespace berth::schema
