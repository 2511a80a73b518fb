#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using namespace std::chrono_literals;
using internal::Command;
using testing::HasSubstr;

class HealingTest : public ServiceTest {
 protected:
  std::string NodeOf(JobId id) { return Job(id).ranks(0).node(); }

  JobId Running(const std::string& fields, int replicas = 1) {
    const JobId id = Submit(fields);
    for (int replica = 0; replica < replicas; ++replica) Started(id, replica);
    return id;
  }
};

TEST_F(HealingTest, OwnFailuresSpendRetriesAndMoveToAnotherNode) {
  const JobId id = Running(R"("retries": 1, "gpus": 8)");
  const std::string first = NodeOf(id);
  Ended(id, 0, "exit_code: 3");
  EXPECT_EQ(LastStart().key().attempt(), 1);
  EXPECT_NE(NodeOf(id), first);
  Restart();
  Ended(id, 0, "exit_code: 4");
  const v1::Job job = Job(id);
  EXPECT_EQ(job.state(), v1::Job::failed);
  EXPECT_EQ(job.exit_code(), 4);
  EXPECT_EQ(job.attempts(0).replicas(0).exit_code(), 3);
  EXPECT_THAT(job.message(), HasSubstr("after 2 tries"));
}

TEST_F(HealingTest, ARestartGoesBeforeOthersButNotAfterATimeLimit) {
  const JobId id = Running(R"("retries": 2, "gpus": 8, "replicas": 2, "time": "1h")", 2);
  caller_.name = "bob";
  const JobId other = Submit(R"("gpus": 8, "replicas": 2)");
  Ended(id, 0, "exit_code: 1");
  Ended(id, 1, "cause: STOPPED");
  EXPECT_EQ(State(id), v1::Job::starting);
  loop_->Advance(1h);
  Ended(id, 0, "cause: STOPPED");
  Ended(id, 1, "cause: STOPPED");
  EXPECT_EQ(State(id), v1::Job::queued);
  EXPECT_EQ(State(other), v1::Job::starting);
}

TEST_F(HealingTest, LossesAndRefusalsHaveABoundOfTheirOwn) {
  ASSERT_TRUE(Configure(R"({"healing": {"restarts": 2}})"));
  const JobId id = Running(R"("retries": 1)");
  Ended(id, 0, "cause: LOST");
  Report(fmt::format(R"(withdrawn {{ key {{ job: {} attempt: 1 }} node: "{}" }})", id, NodeOf(id)));
  EXPECT_EQ(Job(id).restarts(), 2);
  EXPECT_EQ(Job(id).retries_used(), 0);
  Ended(id, 0, "cause: LOST");
  EXPECT_EQ(Job(id).retries_used(), 1);
  Ended(id, 0, "cause: LOST");
  EXPECT_EQ(Job(id).reason(), "lost");
  EXPECT_EQ(Job(id).exit_code(), 125);
}

TEST_F(HealingTest, ALossExcusesThePeersThatCrashedOfIt) {
  const JobId id = Running(R"("replicas": 2, "gpus": 8)", 2);
  Ended(id, 0, "exit_code: 1");
  loop_->Advance(40s);
  Ended(id, 1, "cause: LOST");
  const v1::Job job = Job(id);
  EXPECT_EQ(job.restarts(), 1);
  EXPECT_EQ(job.attempts(0).reason(), "lost");
  EXPECT_EQ(job.attempts(0).failed_replica(), 1);
}

TEST_F(HealingTest, ACancellationDuringAFailureEndsTheRetries) {
  const JobId id = Running(R"("replicas": 2, "retries": 5)", 2);
  Ended(id, 0, "exit_code: 1");
  ASSERT_TRUE(Call(&Service::CancelJob, About(id)));
  Ended(id, 1, "cause: LOST");
  EXPECT_EQ(State(id), v1::Job::cancelled);
  EXPECT_EQ(Sent(Command::kStart).size(), 1);
}

TEST_F(HealingTest, TheNamedRoleDecidesTheEnd) {
  const std::string roles = R"("completeWhen": "work", "roles": [
      {"name": "serve", "command": ["s"]}, {"name": "work", "replicas": 2, "command": ["w"]}])";
  const JobId id = Running(roles, 3);
  Ended(id, 1);
  EXPECT_EQ(State(id), v1::Job::running);
  Restart();
  Ended(id, 2);
  EXPECT_EQ(State(id), v1::Job::stopping);
  Ended(id, 0, "exit_code: 7");
  EXPECT_EQ(State(id), v1::Job::succeeded);

  const JobId broken = Running(roles, 3);
  Ended(broken, 0, "exit_code: 7");
  Ended(broken, 1, "cause: STOPPED");
  Ended(broken, 2, "cause: STOPPED");
  EXPECT_EQ(Job(broken).exit_code(), 7);
}

TEST_F(HealingTest, SilenceRestartsAJobButOnlyWhileTheServerCanHear) {
  const JobId id = Running(R"("stallTimeout": "10m")");
  loop_->Advance(9min);
  Output(id, 0, "step");
  loop_->Advance(9min);
  Report(R"(health { problem: "unreachable" })");
  loop_->Advance(1h);
  Report("health {}");
  loop_->Advance(9min);
  EXPECT_EQ(State(id), v1::Job::running);
  loop_->Advance(1min);
  EXPECT_EQ(Job(id).reason(), "stalled");
  Ended(id, 0, "cause: STOPPED");
  EXPECT_EQ(Job(id).restarts(), 1);
}

TEST_F(HealingTest, AStuckStartIsGivenUpWithItsCause) {
  const JobId id = Submit(R"("replicas": 2, "startTimeout": "5m")");
  Report(
      fmt::format(R"(waiting {{ key {{ job: {} }} replica: 1 message: "no such volume" }})", id));
  Report(fmt::format(R"(waiting {{ key {{ job: {} }} message: "{}" }})", id, kWaitsForPeers));
  loop_->Advance(5min);
  Ended(id, 0, "cause: STOPPED");
  Ended(id, 1, "cause: STOPPED");
  EXPECT_EQ(Job(id).reason(), "start_timeout");
  EXPECT_THAT(Job(id).message(), testing::ContainsRegex("rank 1 .* within 5m: no such volume"));
}

TEST_F(HealingTest, WarnsOnceBeforeEachTimeLimit) {
  const JobId id = Running(R"("time": "1h", "warnSignal": "USR1", "warnBefore": "5m")");
  loop_->Advance(54min);
  EXPECT_TRUE(Sent(Command::kWarn).empty());
  loop_->Advance(1min);
  EXPECT_EQ(Sent(Command::kWarn).size(), 1);
  Restart();
  loop_->Advance(1min);
  EXPECT_TRUE(Sent(Command::kWarn).empty());
  ASSERT_TRUE(Call(&Service::UpdateJob, About(id, R"(, "time": "2h")")));
  loop_->Advance(59min);
  EXPECT_EQ(Sent(Command::kWarn).size(), 1);
}

TEST_F(HealingTest, LeavingOnTheWarningIsATimeLimitAndNoFaultOfTheNode) {
  const JobId id = Running(R"("time": "1h", "warnSignal": "USR1", "retries": 1, "replicas": 2)", 2);
  const std::string node = NodeOf(id);
  loop_->Advance(59min);
  Ended(id, 0, "exit_code: 3");
  Ended(id, 1, "cause: STOPPED");
  EXPECT_EQ(Job(id).attempts(0).reason(), "time_limit");
  EXPECT_EQ(NodeOf(id), node);
}

TEST_F(HealingTest, NoJobFromBeforeAServerWasSharedRunsAsThatServer) {
  const JobId ended = Running("");
  Ended(ended);
  const JobId waiting = Submit(R"("gpus": 8, "replicas": 3, "waitForNodes": true)");
  for (const Tenancy tenancy : {Tenancy::kPrivate, Tenancy::kShared}) {
    options_.tenancy = tenancy;
    Restart();
    EXPECT_EQ(Call(&Service::RequeueJob, About(ended)).error().code, ErrorCode::kDenied);
  }
  AddNode("c");
  EXPECT_EQ(Job(waiting).reason(), "start_failed");
  EXPECT_TRUE(Sent(Command::kStart).empty());
}

TEST_F(HealingTest, AWarnedVictimGetsItsTimeAndIsEvictedWhateverItsCode) {
  const JobId id =
      Running(R"("gpus": 8, "replicas": 2, "preemptible": true, "warnSignal": "USR1")", 2);
  Submit(R"("gpus": 8, "priority": 9)");
  EXPECT_EQ(Sent(Command::kWarn).size(), 1);
  Ended(id, 0);
  Restart();
  EXPECT_FALSE(LastStart().stopping());
  loop_->Advance(59s);
  EXPECT_TRUE(Sent(Command::kStop).empty());
  loop_->Advance(1s);
  EXPECT_EQ(Sent(Command::kStop).size(), 1);
  Ended(id, 1);
  const v1::Job job = Job(id);
  EXPECT_EQ(job.state(), v1::Job::queued);
  EXPECT_EQ(job.attempts(0).reason(), "evicted");
  EXPECT_EQ(job.restarts() + job.retries_used(), 0);
}

TEST_F(HealingTest, AClockThatIsSetBackNeitherDelaysAnEvictionNorMakesItASuccess) {
  const JobId id =
      Running(R"("gpus": 8, "replicas": 2, "preemptible": true, "warnSignal": "USR1")", 2);
  loop_->Advance(2h);
  Submit(R"("gpus": 8, "priority": 9)");
  service_.reset();
  loop_ = std::make_unique<ManualLoop>(loop_->Now() - 1h);
  Restart();
  Ended(id, 0);
  loop_->Advance(1min);
  EXPECT_EQ(Sent(Command::kStop).size(), 1);
  Ended(id, 1);
  EXPECT_EQ(State(id), v1::Job::queued);
}

TEST_F(HealingTest, RequeueRunsAJobAgainWhetherItRunsOrHasEnded) {
  const JobId id = Running("");
  Output(id, 0, "first");
  ASSERT_TRUE(Call(&Service::RequeueJob, About(id)));
  Ended(id);
  EXPECT_EQ(State(id), v1::Job::starting);
  Ended(id, 0, "exit_code: 2");
  Restart();

  const auto request = FromJson<v1::JobIndicesRequest>(About(id));
  caller_.name = "bob";
  EXPECT_EQ(Ask(&Service::RequeueJob, request)->value().error().code, ErrorCode::kDenied);
  caller_.name = "ada";
  EXPECT_FALSE(Ask(&Service::RequeueJob, request)->value()->has_exit_code());
  Output(id, 0, "third");
  EXPECT_EQ(disk_.logs.back().chunk.sequence(), 2);
  EXPECT_EQ(disk_.logs.back().chunk.attempt(), 2);
  ASSERT_TRUE(Call(&Service::CancelJob, About(id)));
  Ended(id, 0, "cause: STOPPED");
  EXPECT_EQ(State(id), v1::Job::cancelled);
}

TEST_F(HealingTest, RetentionFollowsTheConfig) {
  ASSERT_TRUE(Configure(R"({"retention": {"logs": "1h", "jobs": "2h"}})"));
  loop_->Advance(6min);
  ASSERT_EQ(disk_.expiries.size(), 1);
  EXPECT_EQ(disk_.expiries[0].logs, loop_->Now() - 1h);
  EXPECT_EQ(disk_.expiries[0].jobs, loop_->Now() - 2h);
}

}  // namespace
}  // namespace berth::control
