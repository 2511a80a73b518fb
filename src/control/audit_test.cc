#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class AuditTest : public ServiceTest {
 protected:
  void SetUp() override {
    ServiceTest::SetUp();
    ASSERT_TRUE(Configure(R"({"queues": [{"name": "lab"}, {"name": "vision", "parent": "lab"}]})"));
    caller_.role = Role::kOperator;
  }

  // Oldest first.
  std::vector<std::string> Trail(std::string_view filter = "{}") {
    const v1::ListAuditResponse page = Call(&Service::ListAudit, filter).value();
    std::vector<std::string> lines;
    for (const v1::AuditEntry& entry : page.entries()) {
      lines.insert(lines.begin(), fmt::format("{} {} {} {}", entry.user(), entry.method(),
                                              entry.job_id(), entry.detail()));
    }
    return lines;
  }
};

TEST_F(AuditTest, EachChangeLeavesOneEntryAndAReadOrATrialNone) {
  Submit(kWholeCluster);
  v1::SubmitJobRequest request = Submission(R"("gpus": 1, "priority": -1, "env": {"K": "secret"})");
  request.set_idempotency_key("once");
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(Ask(&Service::SubmitJob, request)->value());
  request.set_dry_run(true);
  ASSERT_TRUE(Ask(&Service::SubmitJob, request)->value());
  caller_.name = "op";
  ASSERT_TRUE(Call(&Service::HoldJob, About(2)));
  ASSERT_TRUE(Call(&Service::ReleaseJob, About(2)));
  ASSERT_TRUE(Call(&Service::UpdateJob, About(2, R"(, "time": "1h", "queue": "vision")")));
  ASSERT_TRUE(Call(&Service::CancelJob, About(2)));
  ASSERT_TRUE(Call(&Service::RequeueJob, About(2)));
  ASSERT_TRUE(Call(&Service::DrainNode, R"({"name": "a"})"));
  ASSERT_TRUE(Call(&Service::ResumeNode, R"({"name": "a"})"));
  Job(2);
  EXPECT_THAT(Trail(), ElementsAre("ada SubmitJob 1 ", "ada SubmitJob 2 priority -1",
                                   "op HoldJob 2 ", "op ReleaseJob 2 ",
                                   "op UpdateJob 2 time 1h, queue vision", "op CancelJob 2 ",
                                   "op RequeueJob 2 ", "op DrainNode 0 a", "op ResumeNode 0 a"));
}

TEST_F(AuditTest, ACrashKeepsAChangeAndItsEntryTogetherOrNeither) {
  Submit(kWholeCluster);
  const JobId id = Submit(kWholeCluster);
  v1::JobRequest request;
  request.set_id(id);
  store_->SetStalled(true);
  Ask(&Service::HoldJob, request);
  Restart();
  EXPECT_EQ(State(id), v1::Job::queued);
  EXPECT_THAT(Trail(R"({"method": "HoldJob"})"), IsEmpty());

  // The one commit that follows is let through, and the server dies before it hears of that.
  store_->SetStalled(true);
  const auto answer = Ask(&Service::HoldJob, request);
  store_->SetStalled(false);
  store_->SetStalled(true);
  loop_->RunReady();
  Restart();
  EXPECT_EQ(State(id), v1::Job::held);
  EXPECT_THAT(Trail(R"({"method": "HoldJob"})"), ElementsAre("ada HoldJob 2 "));
}

TEST_F(AuditTest, FiltersAndPagesNarrowItAndAnOperatorOfAQueueSeesOnlyThat) {
  v1::SubmitJobsRequest batch;
  for (const char* fields : {"", "", R"("queue": "vision")"}) {
    *batch.add_jobs() = Submission(fields).job();
  }
  ASSERT_TRUE(Ask(&Service::SubmitJobs, batch)->value());
  loop_->Advance(std::chrono::minutes(10));
  caller_.name = "op";
  Submit();
  EXPECT_THAT(Trail(R"({"jobId": 2})"), ElementsAre("ada SubmitJobs 1 "));
  EXPECT_THAT(Trail(R"({"queue": "lab"})"), ElementsAre("ada SubmitJobs 3 "));
  EXPECT_THAT(Trail(R"({"since": "5m"})"), ElementsAre("op SubmitJob 4 "));
  EXPECT_THAT(Trail(R"({"until": "5m", "user": "op"})"), IsEmpty());
  EXPECT_THAT(Trail(R"({"outcome": "failed"})"), IsEmpty());
  const std::string token = Call(&Service::ListAudit, R"({"pageSize": 2})")->next_page_token();
  EXPECT_THAT(Trail(fmt::format(R"({{"pageToken": "{}"}})", token)),
              ElementsAre("ada SubmitJobs 1 "));
  for (const char* field : {"since", "until", "method", "outcome", "pageToken"}) {
    EXPECT_EQ(Call(&Service::ListAudit, fmt::format(R"({{"{}": "soon"}})", field)).error().field,
              field);
  }

  caller_.scope = std::make_shared<Scope>(Scope{Role::kUser, {{"vision", Role::kOperator}}});
  EXPECT_THAT(Trail(), ElementsAre("ada SubmitJobs 3 "));
  EXPECT_EQ(Call(&Service::ListAudit, R"({"queue": "default"})").error().code, ErrorCode::kDenied);
}

TEST_F(AuditTest, RetentionFollowsTheConfig) {
  ASSERT_TRUE(Configure(R"({"retention": {"audit": "2d", "auditEntries": 7}})"));
  loop_->Advance(std::chrono::hours(2));
  EXPECT_EQ(disk_.expiries.back().audit_rows, 7);
  EXPECT_EQ(
      std::chrono::floor<std::chrono::days>(loop_->Now() - disk_.expiries.back().audit).count(), 2);
}

}  // namespace
}  // namespace berth::control
