#include "schema/job_rules.h"

#include <gmock/gmock.h>

#include "schema/document.h"

namespace berth::schema {
namespace {

using testing::ElementsAre;
using testing::Pair;

Result<CheckedJob> Check(const std::string& yaml) {
  v1::JobSpec spec;
  EXPECT_TRUE(Document::Parse("f", "{" + yaml + "}").value().at(0).Fill(spec)) << yaml;
  return CheckJob(spec);
}

TEST(CheckJob, MovesTheOneRoleDownAndCountsItsAmounts) {
  const CheckedJob job =
      Check(
          "command: [a], time: 90m, gpus: 0.5, gpuType: [H100, h100], cpu: 500m, "
          "memory: 1K, resources: {a.b/c: 2}, limits: {cpu: 1}")
          .value();
  EXPECT_EQ(job.time_limit, std::chrono::minutes(90));
  EXPECT_FALSE(job.spec.has_cpu());
  EXPECT_EQ(job.spec.roles(0).name(), "main");
  EXPECT_EQ(job.spec.roles(0).replicas(), 1);
  EXPECT_THAT(job.spec.roles(0).gpu_type(), ElementsAre("h100"));
  EXPECT_EQ(job.roles[0].gpu_milli, 500);
  EXPECT_THAT(job.roles[0].requests,
              ElementsAre(Pair("a.b/c", 2), Pair("cpu", 500), Pair("memory", 1024)));
  EXPECT_THAT(job.roles[0].limits, ElementsAre(Pair("cpu", 1000), Pair("memory", 1024)));
  EXPECT_EQ(CheckJob(job.spec).value().spec.DebugString(), job.spec.DebugString());
}

TEST(CheckJob, NamesAJobAfterItsProgramOrImage) {
  EXPECT_EQ(Check("command: [/opt/bin/train, x]").value().spec.name(), "train");
  EXPECT_EQ(Check("command: python train.py").value().spec.name(), "python");
  EXPECT_EQ(Check("image: 'host:5000/team/data:1'").value().spec.name(), "data");
  EXPECT_EQ(Check("command: SECRET=1 run").value().spec.name(), "job");
}

TEST(CheckJob, BlamesTheFieldAsItWasGiven) {
  for (const auto& [yaml, field] : std::vector<std::pair<std::string, std::string>>{
           {"cpu: 1", "command"},
           {"command: ['']", "command"},
           {R"(command: [a, "\0"])", "command[1]"},
           {"image: a b", "image"},
           {"image: a, version: 2", "version"},
           {"image: a, workdir: ~/code", "workdir"},
           {"image: a, time: 0", "time"},
           {"image: a, time: 30", "time"},
           {"image: a, replicas: 0", "replicas"},
           {"image: a, replicas: 100001", "replicas"},
           {"image: a, gpus: 1.5", "gpus"},
           {"image: a, gpuType: h100", "gpuType"},
           {"image: a, memory: 16", "memory"},
           {"image: a, resources: {nvidia.com/gpu: 1}", "resources.nvidia.com/gpu"},
           {"image: a, resources: {CPU: 1}", "resources.CPU"},
           {"image: a, cpu: 2, limits: {cpu: 1}", "limits.cpu"},
           {"image: a, limits: {memroy: 1}", "limits.memroy"},
           {"image: a, env: {A=B: c}", "env.A=B"},
           {"image: a, env: {A: " + std::string(131072, 'x') + "}", "env.A"},
           {"image: a, nodeSelector: {a b: c}", "nodeSelector.a b"},
           {"image: a, tolerations: [{key: a, effect: Never}]", "tolerations[0].effect"},
           {"image: a, topology: {required: ''}", "topology.required"},
           {"cpu: 1, roles: [{image: a}]", "cpu"},
           {"roles: [{image: a, name: A}]", "roles[0].name"},
           {"roles: [{image: a, name: a}, {image: a}]", "roles[1].name"},
           {"roles: [{image: a, name: a}, {image: a, name: a}]", "roles[1].name"},
       }) {
    const auto job = Check(yaml);
    ASSERT_FALSE(job) << field;
    EXPECT_EQ(job.error().field, field);
  }
}

TEST(CheckJob, EveryFieldThatMovesIntoARoleExistsThere) {
  for (int i = 0; i < v1::JobSpec::descriptor()->field_count(); ++i) {
    const auto* field = v1::JobSpec::descriptor()->field(i);
    if (field->number() <= 100) continue;
    const auto* twin = v1::Role::descriptor()->FindFieldByNumber(field->number());
    ASSERT_NE(twin, nullptr) << field->name();
    EXPECT_EQ(twin->name(), field->name());
    EXPECT_EQ(twin->type(), field->type());
  }
}

}  // namespace
}  // namespace berth::schema
