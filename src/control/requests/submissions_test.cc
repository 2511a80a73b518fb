#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using namespace std::chrono_literals;
using internal::Command;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr double kGi = 1 << 30;

using SubmissionsTest = ServiceTest;

TEST_F(SubmissionsTest, UnstatedAmountsComeFromTheQueueThenFromTheGpus) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "lab", "defaults": {"cpu": 3}},
                                       {"name": "team", "parent": "lab"}]})"));
  EXPECT_EQ(Job(Submit()).totals().cpu(), 1);
  EXPECT_EQ(Job(Submit(R"("gpus": 1, "limits": {"memory": "1G"})")).totals().memory_bytes(), kGi);
  const v1::Totals share = Job(Submit(R"("gpus": 2)")).totals();
  EXPECT_EQ(share.cpu(), 16);
  EXPECT_EQ(share.memory_bytes(), 128 * kGi);
  const v1::Totals inherited = Job(Submit(R"("gpus": 2, "queue": "team")")).totals();
  EXPECT_EQ(inherited.cpu(), 3);
  EXPECT_EQ(inherited.memory_bytes(), 128 * kGi);
}

TEST_F(SubmissionsTest, OnlyStatedMemoryIsALimit) {
  Submit(R"("gpus": 1)");
  Submit(R"("memory": "1G")");
  EXPECT_THAT(Sent(Command::kStart).at(0).start().roles(0).limits(), IsEmpty());
  EXPECT_EQ(Sent(Command::kStart).at(1).start().roles(0).limits().at("memory"), kGi);
}

TEST_F(SubmissionsTest, AQueueGivesAndBoundsTheTimeLimit) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "a", "defaultTime": "1h", "maxTime": "2h"},
                                       {"name": "b", "maxTime": "3h"}]})"));
  EXPECT_EQ(Job(Submit(R"("queue": "a")")).spec().time(), "1h");
  EXPECT_EQ(Job(Submit(R"("queue": "b")")).spec().time(), "3h");
  const Error error = TrySubmit(R"("queue": "a", "time": "3h")").error();
  EXPECT_EQ(error.field, "time");
  EXPECT_THAT(error.message, HasSubstr("maximum of 2h"));
}

TEST_F(SubmissionsTest, WhatCanNeverRunIsRefusedWithTheNumbers) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "small", "limit": {"gpus": 4}}]})"));
  const std::pair<const char*, const char*> cases[] = {
      {R"("gpus": 9)", "Of 2 nodes, 2 have at most 8 GPUs"},
      {R"("gpus": 8, "replicas": 3)", "room for 2 (24 GPUs needed in all, 16 present)"},
      {R"("memory": "1Ti")", "at most 512Gi of memory"},
      {R"("gpus": 1, "gpuType": "a100")", "there is only NVIDIA-H100-80GB"},
      {R"("nodeSelector": {"disk": "fast"})", "lack the label disk=fast"},
      {R"("resources": {"example.com/nic": 1})", "have no example.com/nic"},

      {R"("queue": "smal")", "did you mean small?"},
      {R"("limits": {"cpu": 2})", "can limit only memory"},
      {R"("image": "python:3")", "cannot run python:3"},
  };
  for (const auto& [fields, expected] : cases) {
    const auto response = TrySubmit(fields);
    ASSERT_FALSE(response) << fields;
    EXPECT_THAT(response.error().message, HasSubstr(expected));
  }
  EXPECT_THAT(disk_.jobs, IsEmpty());
}

TEST_F(SubmissionsTest, AJobLargerThanItsQuotaWaitsAndSaysSo) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "small", "limit": {"gpus": 4}}]})"));
  const v1::SubmitJobResponse response = TrySubmit(R"("gpus": 8, "queue": "small")").value();
  const v1::Job& job = response.job();
  EXPECT_THAT(response.explanation().advice(),
              ElementsAre(HasSubstr("queue small is limited to 4")));
  EXPECT_EQ(State(Submit(R"("gpus": 4, "queue": "small")")), v1::Job::starting);
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "small"}]})"));
  EXPECT_EQ(State(job.id()), v1::Job::starting);
}

TEST_F(SubmissionsTest, APreferenceForAnUnknownLevelIsRemarkedOn) {
  EXPECT_THAT(TrySubmit(R"("topology": {"preferred": "rakc"})")->explanation().advice(),
              ElementsAre(HasSubstr("level \"rakc\"")));
  EXPECT_FALSE(TrySubmit(R"("topology": {"preferred": "host"})")->has_explanation());
}

TEST_F(SubmissionsTest, AJobMayWaitForNodes) {
  const JobId id = Submit(R"("gpus": 8, "replicas": 3, "waitForNodes": true)");
  EXPECT_EQ(Job(id).reason(), "never_fits");
  EXPECT_EQ(State(Submit(R"("gpus": 8)")), v1::Job::starting);
  AddNode("c");
  AddNode("d");
  EXPECT_EQ(State(id), v1::Job::starting);
}

TEST_F(SubmissionsTest, ContainersNeedAnImageWholeGpusAndText) {
  backend_.own_traits = {.name = "kubernetes", .runs_images = true};
  Restart();
  EXPECT_EQ(TrySubmit("").error().field, "image");
  EXPECT_EQ(TrySubmit(R"("image": "i", "workdir": "src")").error().field, "workdir");
  EXPECT_EQ(TrySubmit(R"("roles": [{"name": "w", "image": "i", "command": "c", "gpus": 0.5}])")
                .error()
                .field,
            "roles[0].gpus");
  EXPECT_EQ(TrySubmit(R"("image": "i", "env": {"A": "\udbff\udfff"})").error().field, "env");
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "default", "defaults": {"image": "base:1"}}]})"));
  EXPECT_EQ(Job(Submit()).spec().roles(0).image(), "base:1");
}

TEST_F(SubmissionsTest, ProcessesRunOnlyUnderAnAccountThatIsTheOwnersToUse) {
  const auto uid_for = [this](Tenancy tenancy, std::optional<uint32_t> owner) -> std::string {
    options_ = {.tenancy = tenancy, .server_uid = 500};
    Restart();
    caller_.uid = owner;
    if (!TrySubmit("")) return "refused";
    const internal::Start start = Sent(Command::kStart).back().start();
    return start.has_uid() ? std::to_string(start.uid()) : "the server's";
  };
  EXPECT_EQ(uid_for(Tenancy::kShared, 1000), "1000");
  EXPECT_EQ(uid_for(Tenancy::kShared, 0), "refused");
  EXPECT_EQ(uid_for(Tenancy::kShared, 500), "refused");
  EXPECT_EQ(uid_for(Tenancy::kShared, std::nullopt), "refused");
  EXPECT_EQ(uid_for(Tenancy::kPrivate, 500), "the server's");
  EXPECT_EQ(uid_for(Tenancy::kPrivate, 1000), "refused");
  EXPECT_EQ(uid_for(Tenancy::kPrivate, std::nullopt), "refused");
  EXPECT_EQ(uid_for(Tenancy::kSingleUser, std::nullopt), "the server's");
}

TEST_F(SubmissionsTest, ABatchIsTakenWholeOrNotAtAll) {
  const auto refused =
      Call(&Service::SubmitJobs, R"({"jobs": [{"command": "a"}, {"command": "b", "memory": 16}]})");
  EXPECT_EQ(refused.error().field, "jobs[1].memory");
  EXPECT_THAT(disk_.jobs, IsEmpty());
  EXPECT_THAT(
      Call(&Service::SubmitJobs, R"({"jobs": [{"command": "a"}, {"command": "b"}]})")->ids(),
      ElementsAre(1, 2));
}

TEST_F(SubmissionsTest, AKeyMakesOneJobHoweverItIsRepeated) {
  v1::SubmitJobRequest request = Submission(R"("env": {"A": 1, "B": 2, "C": 3})");
  request.set_idempotency_key("k");
  store_->SetStalled(true);
  const auto first = Ask(&Service::SubmitJob, request);
  const auto concurrent = Ask(&Service::SubmitJob, request);
  store_->SetStalled(false);
  loop_->RunReady();
  Restart();
  for (const auto& answer : {first, concurrent, Ask(&Service::SubmitJob, request)}) {
    EXPECT_EQ(answer->value()->job().id(), 1);
  }
  EXPECT_THAT(disk_.jobs, SizeIs(1));

  request.mutable_job()->set_name("other");
  EXPECT_EQ(Ask(&Service::SubmitJob, request)->value().error().code, ErrorCode::kConflict);
  caller_.name = "bo";
  EXPECT_EQ(Ask(&Service::SubmitJob, request)->value()->job().id(), 2);
}

TEST_F(SubmissionsTest, WaitUntilTheNodesAreKnown) {
  Restart(/*report_nodes=*/false);
  Report(R"(health { problem: "no route to the cluster" })");
  const auto too_early = Ask(&Service::SubmitJob, Submission(""));
  loop_->Advance(1min);
  EXPECT_THAT(too_early->value().error().message, HasSubstr("no route to the cluster"));

  const auto in_time = Ask(&Service::SubmitJob, Submission(""));
  AddNode("a");
  Report("health {}");
  EXPECT_EQ(in_time->value()->job().id(), 1);
}

TEST_F(SubmissionsTest, ADryRunSaysWhereOrWhenAndStoresNothing) {
  v1::SubmitJobRequest request = Submission(R"("gpus": 8, "replicas": 2)");
  request.set_dry_run(true);
  EXPECT_THAT(Ask(&Service::SubmitJob, request)->value()->placement(), SizeIs(2));
  EXPECT_THAT(disk_.jobs, IsEmpty());

  Submit(R"("gpus": 8, "time": "2h")");
  const v1::SubmitJobResponse waits = Ask(&Service::SubmitJob, request)->value().value();
  EXPECT_THAT(waits.placement(), IsEmpty());
  EXPECT_THAT(waits.explanation().message(),
              AllOf(HasSubstr("would be 1st"), HasSubstr("(in 2h)")));
}

}  // namespace
}  // namespace berth::control
