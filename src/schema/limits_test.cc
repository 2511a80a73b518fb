// Each limit on input, at its bound and one past it.

#include <gmock/gmock.h>

#include "schema/batch_size.h"
#include "schema/config_rules_limits.h"
#include "schema/indices.h"
#include "schema/job_rules.h"
#include "schema/json.h"
#include "schema/yaml.h"

namespace berth::schema {
namespace {

template <typename T>
std::string RefusalIn(const Result<T>& result) {
  return result ? "" : result.error().message;
}

std::string NestedLists(size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

TEST(LimitsTest, Nesting) {
  EXPECT_EQ(RefusalIn(ParseYaml("f", NestedLists(32))), "");
  EXPECT_THAT(RefusalIn(ParseYaml("f", NestedLists(33))), testing::HasSubstr("32 levels"));
  EXPECT_THAT(RefusalIn(ParseYaml("f", NestedLists(100'000))), testing::HasSubstr("32 levels"));
  v1::JobSpec job;
  EXPECT_THAT(RefusalIn(FillFromBodyJson(NestedLists(32), job)),
              testing::Not(testing::HasSubstr("levels")));
  EXPECT_THAT(RefusalIn(FillFromBodyJson(NestedLists(33), job)), testing::HasSubstr("32 levels"));
}

TEST(LimitsTest, Aliases) {
  // With what a value takes beside its text, a little under 1Mi.
  std::string yaml = fmt::format("- &a {}\n", std::string((1U << 20U) - 1024, 'x'));
  for (int i = 0; i < 64; ++i) yaml += "- *a\n";
  EXPECT_EQ(RefusalIn(ParseYaml("f", yaml)), "");
  EXPECT_THAT(RefusalIn(ParseYaml("f", yaml + "- *a\n")), testing::HasSubstr("over 64Mi"));
}

TEST(LimitsTest, ReplicasAndIndices) {
  v1::JobSpec job;
  job.add_command("true");
  job.set_replicas(100'000);
  EXPECT_EQ(RefusalIn(CheckJob(job)), "");
  job.set_replicas(100'001);
  EXPECT_THAT(RefusalIn(CheckJob(job)), testing::HasSubstr("at most 100000"));
  EXPECT_EQ(RefusalIn(ParseArray("1-1000000")), "");
  EXPECT_THAT(RefusalIn(ParseArray("0-1000000")), testing::HasSubstr("at most 1000000"));
  EXPECT_THAT(RefusalIn(ParseArray("0-4294967295:2")), testing::HasSubstr("at most 1000000"));
}

TEST(LimitsTest, RolesGpusDependenciesAndRetries) {
  v1::JobSpec job;
  const auto add_role = [&job] {
    v1::Role& role = *job.add_roles();
    role.set_name(fmt::format("role{}", job.roles_size()));
    role.add_command("true");
  };
  for (int i = 0; i < 64; ++i) add_role();
  job.mutable_roles(0)->set_gpus("1024");
  for (int i = 1; i <= 10'000; ++i) job.add_after(std::to_string(i));
  job.set_retries(1000);
  EXPECT_EQ(RefusalIn(CheckJob(job)), "");

  const v1::JobSpec at_the_bounds = job;
  add_role();
  EXPECT_THAT(RefusalIn(CheckJob(job)), testing::HasSubstr("at most 64 roles"));
  job = at_the_bounds;
  job.mutable_roles(0)->set_gpus("1025");
  EXPECT_THAT(RefusalIn(CheckJob(job)), testing::HasSubstr("at most 1024"));
  job = at_the_bounds;
  job.add_after("10001");
  EXPECT_THAT(RefusalIn(CheckJob(job)), testing::HasSubstr("at most 10000"));
  job = at_the_bounds;
  job.set_retries(1001);
  EXPECT_THAT(RefusalIn(CheckJob(job)), testing::EndsWith("at most 1000"));
}

TEST(LimitsTest, Batches) {
  v1::SubmitJobsRequest batch;
  for (int i = 0; i < 100'000; ++i) batch.add_jobs();
  EXPECT_EQ(RefusalIn(CheckBatchSize(batch)), "");
  batch.add_jobs();
  EXPECT_THAT(RefusalIn(CheckBatchSize(batch)), testing::HasSubstr("at most 100000 jobs"));

  batch.mutable_jobs()->DeleteSubrange(128, batch.jobs_size() - 128);
  // Its tag and its length take five bytes.
  std::string& variable = *batch.mutable_submitter()->add_env();
  variable.assign((8U << 20U) - 5, 'x');
  EXPECT_EQ(RefusalIn(CheckBatchSize(batch)), "");
  batch.add_jobs();
  EXPECT_THAT(RefusalIn(CheckBatchSize(batch)), testing::HasSubstr("at most 1Gi"));
  variable += 'x';
  EXPECT_THAT(RefusalIn(CheckBatchSize(batch)), testing::HasSubstr("at most 8Mi"));

  batch.Clear();
  for (int i = 0; i < 2; ++i) batch.add_jobs()->set_array("1-1000000:2");
  EXPECT_EQ(RefusalIn(CheckBatchSize(batch)), "");
  batch.add_jobs()->set_array("0-0:2");
  EXPECT_THAT(RefusalIn(CheckBatchSize(batch)), testing::HasSubstr("1000000 indices together"));
}

TEST(LimitsTest, TheirConfig) {
  const auto refusal = [](std::string_view json) {
    v1::LimitsConfig limits;
    EXPECT_TRUE(FillFromJson(json, limits));
    const Result<> checked = CheckLimits(limits);
    return checked ? "" : checked.error().field + ": " + checked.error().message;
  };
  EXPECT_EQ(refusal(R"({"output": "1Mi", "connections": 2, "streamsPerUser": 1})"), "");
  EXPECT_EQ(refusal(R"({"output": "1023Ki"})"), "output: this must be at least 1Mi");
  EXPECT_THAT(refusal(R"({"requestsPerSecond": 0})"), testing::StartsWith("requestsPerSecond: "));
  EXPECT_THAT(refusal(R"({"connections": 2000})"), testing::HasSubstr("could take all 2000"));
}

}  // namespace
}  // namespace berth::schema
