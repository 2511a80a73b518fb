#include "control/requests/visibility.h"
#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr const char* kInVision = R"("queue": "vision")";

class TenantsTest : public ServiceTest {
 protected:
  void SetUp() override {
    ServiceTest::SetUp();
    ASSERT_TRUE(Configure(R"({"queues": [{"name": "lab", "maxPriority": 10},
        {"name": "vision", "parent": "lab", "maxPriority": 50},
        {"name": "spare", "parent": "lab", "maxPriority": -5}, {"name": "speech"}]})"));
  }

  void Become(const std::string& name, std::map<std::string, Role> queues) {
    caller_ = {.name = name, .role = Role::kViewer};
    for (const auto& [queue, role] : queues) caller_.role = std::max(caller_.role, role);
    caller_.scope = std::make_shared<Scope>(Scope{.queues = std::move(queues)});
  }
  void BecomeAda() { Become("ada", {{"vision", Role::kUser}}); }
  void BecomeBo() { Become("bo", {{"speech", Role::kUser}}); }
  void BecomeRoot() { caller_ = {"root", Role::kOperator}; }

  JobId SubmitWhole(std::string_view more) {
    return Submit(fmt::format("{}, {}", kWholeCluster, more));
  }
  Result<v1::Job> Update(JobId id, std::string_view more) {
    return Call(&Service::UpdateJob, About(id, more));
  }
  std::vector<v1::Event> Events() {
    v1::WatchEventsRequest request;
    request.set_after(0);
    return Next(service_->WatchEvents(caller_, request))->value().value();
  }
};

TEST_F(TenantsTest, AJobOfAnotherQueueIsLikeOneThatDoesNotExist) {
  BecomeBo();
  const JobId array = Submit(R"("array": "0-3")");
  const JobId ended = Submit();
  Ended(ended);
  BecomeAda();
  for (const JobId id : {array, array + 1, ended, JobId{99}}) {
    const std::string expected =
        fmt::format("there is no job {} in your queues: `berth ls` lists jobs", id);
    for (const char* index : {"", R"(, "index": 1)"}) {
      EXPECT_EQ(Call(&Service::GetJob, About(id, index)).error().message, expected);
      EXPECT_EQ(Call(&Service::ExplainJob, About(id, index)).error().message, expected);
      EXPECT_EQ(Call(&Service::HoldJob, About(id, index)).error().message, expected);
      EXPECT_EQ(Call(&Service::CancelJob, About(id, index)).error().message, expected);
      EXPECT_EQ(Call(&Service::RequeueJob, About(id, index)).error().message, expected);
    }
    EXPECT_EQ(TrySubmit(fmt::format(R"("after": "{}")", id)).error().message, expected);
  }
  EXPECT_THAT(Call(&Service::ListJobs, "{}")->jobs(), IsEmpty());
  EXPECT_THAT(Call(&Service::ListJobs, fmt::format(R"({{"array": {}}})", array))->jobs(),
              IsEmpty());
}

TEST_F(TenantsTest, ListsEventsAndUsageKeepToTheCallersQueues) {
  BecomeBo();
  Submit();
  BecomeAda();
  const JobId own = Submit();
  loop_->Advance(std::chrono::minutes(1));
  EXPECT_EQ(Job(own).queue(), "vision");
  for (const v1::Event& event : Events()) EXPECT_EQ(event.job_id(), own);
  const auto usage = Call(&Service::GetUsage, "{}")->usage();
  ASSERT_EQ(usage.size(), 1);
  EXPECT_EQ(usage[0].user(), "ada");
  const auto queues = Call(&Service::ListQueues, "{}")->queues();
  ASSERT_EQ(queues.size(), 1);
  EXPECT_EQ(queues[0].parent(), "");

  for (const char* queue : {"speech", "speach"}) {
    const std::string field = fmt::format(R"("queue": "{}")", queue);
    const std::string expected = fmt::format(
        R"(ada lacks the role user in queue "{}": choose vision, or ask an operator)", queue);
    EXPECT_EQ(TrySubmit(field).error().message, expected);
    EXPECT_EQ(Call(&Service::ListJobs, "{" + field + "}").error().code, ErrorCode::kDenied);
    EXPECT_EQ(Call(&Service::GetUsage, "{" + field + "}").error().code, ErrorCode::kDenied);
  }
}

TEST_F(TenantsTest, WhileTheStoreRefusesWritesNoReadWaitsForThat) {
  BecomeRoot();
  Submit();
  store_->SetFull(true);
  Ask(&Service::SubmitJob, Submission(""));
  EXPECT_EQ(Call(&Service::ListBookings, "{}")->bookings(0).job_id(), 1);
  EXPECT_THAT(Call(&Service::GetUsage, "{}").error().message, HasSubstr("the disk is full"));
}

TEST_F(TenantsTest, ExplanationsNameOnlyJobsThatTheReaderSees) {
  BecomeBo();
  Submit(R"("gpus": 8, "time": "1h")");
  SubmitWhole(R"("time": "1h")");
  BecomeAda();
  const JobId behind = Submit(R"("gpus": 8, "time": "5h")");
  EXPECT_EQ(Job(behind).message(), "the room is reserved for a job of another queue");
  EXPECT_THAT(Why(behind).message(), HasSubstr("would delay a job of another queue"));
  EXPECT_THAT(Why(behind).waits_for(), IsEmpty());
  const JobId backfilled = Submit(R"("gpus": 8, "time": "1h")");
  EXPECT_THAT(Update(backfilled, R"(, "time": "9h")").error().message,
              HasSubstr("would delay a job of another queue"));
}

TEST_F(TenantsTest, ABridgeIsToldOnlyOfJobsInTheSameQueue) {
  BecomeBo();
  Submit(R"("gpus": 8, "time": "1h")");
  const JobId reserved = SubmitWhole(R"("time": "1h")");
  caller_ = {.name = "ada", .role = Role::kUser, .bridge = "clearml"};
  const JobId apart = Submit(R"("gpus": 8, "time": "5h", "queue": "vision")");
  const JobId beside = Submit(R"("gpus": 8, "time": "5h", "queue": "speech")");
  EXPECT_EQ(Job(apart).message(), "the room is reserved for a job of another queue");
  EXPECT_THAT(Why(apart).waits_for(), IsEmpty());
  EXPECT_THAT(Why(beside).waits_for(), ElementsAre(reserved));
}

TEST_F(TenantsTest, AReservationCountsTheUnseenJobsThatItWaitsFor) {
  BecomeBo();
  const JobId running = Submit(R"("gpus": 8, "time": "1h")");
  BecomeAda();
  const JobId unseen = Submit(R"("gpus": 8, "time": "2h")");
  BecomeBo();
  const JobId reserved = SubmitWhole(R"("time": "1h")");
  EXPECT_THAT(Why(reserved).message(), HasSubstr("when job 1 and a job of another queue reach"));
  EXPECT_THAT(Why(reserved).waits_for(), ElementsAre(running));
  BecomeRoot();
  EXPECT_THAT(Why(reserved).waits_for(), testing::UnorderedElementsAre(running, unseen));
}

TEST_F(TenantsTest, OnlyTheAuditTrailSaysWhichJobOfAnotherQueueEvictedOne) {
  BecomeAda();
  const JobId victim = SubmitWhole(R"("preemptible": true)");
  BecomeBo();
  v1::SubmitJobRequest trial = Submission(fmt::format(R"({}, "priority": 9)", kWholeCluster));
  trial.set_dry_run(true);
  EXPECT_EQ(Ask(&Service::SubmitJob, trial)->value()->explanation().message(),
            "It would evict a job of another queue, and then start.");
  SubmitWhole(R"("priority": 9)");
  Become("lead", {{"vision", Role::kOperator}});
  EXPECT_THAT(Job(victim).message(), HasSubstr("evicted for a job of another queue"));
  EXPECT_THAT(Call(&Service::ListAudit, R"({"method": "Evict"})")->entries(), IsEmpty());
  BecomeRoot();
  const v1::AuditEntry entry = Call(&Service::ListAudit, R"({"method": "Evict"})")->entries(0);
  EXPECT_EQ(entry.job_id(), victim);
  EXPECT_EQ(entry.user(), "bo");
  EXPECT_THAT(entry.detail(), HasSubstr("for job 2"));
}

TEST_F(TenantsTest, OthersInTheQueueSeeNeitherWhatAJobRunsNorWhatItSaid) {
  BecomeAda();
  const JobId id = Submit(R"("args": ["hunter2"], "env": {"KEY": "hunter2"}, "workdir": "/hunter2",
                             "retries": 1)");
  for (int attempt = 0; attempt < 2; ++attempt) {
    Output(id, 0, "hunter2");
    Ended(id, 0, R"(exit_code: 1 message: "bad password hunter2")");
  }
  const auto all_seen = [&] {
    std::string text = Job(id).DebugString() + Why(id).DebugString() +
                       Call(&Service::ListJobs, R"({"full": true})")->DebugString();
    for (const v1::Event& event : Events()) text += event.DebugString();
    return text;
  };
  EXPECT_THAT(all_seen(), HasSubstr("bad password hunter2"));
  Become("lead", {{"vision", Role::kOperator}});
  EXPECT_THAT(all_seen(), HasSubstr("bad password hunter2"));
  Become("cy", {{"vision", Role::kUser}, {"speech", Role::kOperator}});
  EXPECT_THAT(all_seen(), Not(HasSubstr("hunter2")));
  EXPECT_EQ(Job(id).message(), "rank 0 on b exited with code 1");
}

TEST_F(TenantsTest, OthersInTheQueueDoNotSeeWhatAWarningQuotes) {
  JobRecord job;
  job.definition.set_owner("ada");
  job.definition.mutable_spec()->set_queue("vision");
  job.status.add_warnings("its pods are not checked: KEY=hunter2 is not allowed");
  BecomeAda();
  EXPECT_THAT(ShownTo(caller_, job).status.warnings(), ElementsAre(HasSubstr("hunter2")));
  Become("cy", {{"vision", Role::kUser}});
  EXPECT_THAT(ShownTo(caller_, job).status.warnings(), ElementsAre("its pods are not checked"));
}

TEST_F(TenantsTest, AMoveTakesTheSameRoleInBothQueues) {
  SubmitWhole(kInVision);
  const JobId id = SubmitWhole(kInVision);
  const char* move = R"(, "queue": "speech")";
  BecomeAda();
  EXPECT_EQ(Update(id, move).error().code, ErrorCode::kDenied);
  Become("lead", {{"vision", Role::kOperator}, {"speech", Role::kUser}});
  EXPECT_EQ(Update(id, move).error().code, ErrorCode::kDenied);
  Become("ada", {{"vision", Role::kViewer}, {"speech", Role::kUser}});
  EXPECT_EQ(Update(id, move).error().code, ErrorCode::kDenied);
  Become("ada", {{"vision", Role::kUser}, {"speech", Role::kUser}});
  EXPECT_THAT(TrySubmit("").error().message, HasSubstr("choose speech or vision"));
  EXPECT_EQ(Update(id, move)->queue(), "speech");
}

TEST_F(TenantsTest, NoWayIntoAQueueGetsPastItsPriorityCap) {
  BecomeRoot();
  const JobId ended = Submit(R"("queue": "vision", "priority": 10)");
  Ended(ended);
  SubmitWhole(R"("queue": "speech", "priority": 100)");
  EXPECT_THAT(TrySubmit(R"("queue": "vision", "priority": 11)").error().message,
              HasSubstr("11 is over queue vision's maximum of 10"));
  const JobId id = SubmitWhole(R"("queue": "vision", "priority": 10)");
  EXPECT_EQ(Update(id, R"(, "priority": 11)").error().field, "priority");
  EXPECT_EQ(Update(id, R"(, "queue": "spare")").error().field, "priority");
  EXPECT_TRUE(Update(id, R"(, "queue": "spare", "priority": -5)"));
  EXPECT_EQ(Job(Submit(R"("queue": "spare")")).spec().priority(), -5);

  ASSERT_TRUE(Configure(R"({"queues": [{"name": "vision", "maxPriority": 3}, {"name": "spare"},
                                       {"name": "speech"}]})"));
  EXPECT_THAT(Call(&Service::RequeueJob, About(ended)).error().message, HasSubstr("at most 3"));
  caller_.bridge = "clearml";
  EXPECT_EQ(Job(Submit(R"("queue": "vision", "priority": 9)")).spec().priority(), 3);
  Report(R"(workload { key: "p" name: "p" namespace: "n" queue: "vision" priority: 1000
                       roles { pods { uid: "p" name: "p" } demand {} } })");
  EXPECT_EQ(Job(disk_.jobs.begin()->first).spec().priority(), 3);
}

TEST_F(TenantsTest, ArraysBatchesAndRequeuesCountAgainstTheLimitOnWaitingJobs) {
  ASSERT_TRUE(Configure(R"({"limits": {"waitingJobsPerUser": 10}})"));
  const JobId ended = Submit();
  Ended(ended);
  Submit(kWholeCluster);
  EXPECT_EQ(TrySubmit(R"("gpus": 1, "array": "0-10")").error().retry_after_seconds, 0);
  const JobId array = Submit(R"("gpus": 1, "array": "0-8")");
  Restart();
  v1::SubmitJobsRequest batch;
  for (int i = 0; i < 2; ++i) *batch.add_jobs() = Submission(R"("gpus": 1)").job();
  const Error refusal = Ask(&Service::SubmitJobs, batch)->value().error();
  EXPECT_EQ(refusal.code, ErrorCode::kExhausted);
  EXPECT_GT(refusal.retry_after_seconds, 0);
  EXPECT_THAT(refusal.message, HasSubstr("ada has 9 jobs waiting, and 2 more"));
  Submit(R"("gpus": 1)");
  EXPECT_EQ(Call(&Service::RequeueJob, About(ended)).error().code, ErrorCode::kExhausted);

  caller_.name = "bo";
  EXPECT_TRUE(TrySubmit(R"("gpus": 1)"));
  caller_.name = "ada";
  ASSERT_TRUE(Call(&Service::CancelJob, About(array, R"(, "index": "0-1")")));
  EXPECT_TRUE(Ask(&Service::SubmitJobs, batch)->value());
}

TEST_F(TenantsTest, ANearlyFullDiskTakesNoRequeueButACancellation) {
  const JobId ended = Submit();
  Ended(ended);
  const JobId running = Submit();
  store_->SetNearlyFull(true);
  EXPECT_EQ(TrySubmit(R"("gpus": 1)").error().code, ErrorCode::kUnavailable);
  for (const JobId id : {ended, running}) {
    EXPECT_EQ(Call(&Service::RequeueJob, About(id)).error().code, ErrorCode::kUnavailable);
  }
  EXPECT_TRUE(Call(&Service::CancelJob, About(running)));
  store_->SetNearlyFull(false);
  EXPECT_TRUE(Call(&Service::RequeueJob, About(ended)));
}

}  // namespace
}  // namespace berth::control
