#include <algorithm>

#include "control/testing/fleet_fixture.h"

namespace berth::control {
namespace {

using namespace std::chrono_literals;
using internal::Command;
using testing::HasSubstr;

class SitesTest : public FleetTest {
 protected:
  void SetUp() override {
    FleetTest::SetUp();
    ASSERT_TRUE(Configure(
        R"({"pools": [{"name": "lab", "lease": "1m"}, {"name": "far", "priority": 1}]})"));
  }
  void PassInspection(JobId id) { Report(fmt::format("inspected {{ job: {} }}", id)); }
  void FailInspection(JobId id, std::string_view reason = "pod_refused") {
    Report(fmt::format(R"(inspected {{ job: {} reason: "{}" message: "no" }})", id, reason));
  }
  std::string LastInspector() const { return Sent(Command::kInspect).back().inspect().agent(); }
};

TEST_F(SitesTest, EachJobGoesWhereItCanRun) {
  Join("c", "far", "kind: CLUSTER");
  EXPECT_THAT(Refusal(""), HasSubstr("pool far runs jobs in containers: name an image"));
  Join("bare", "lab");
  EXPECT_EQ(NodeOf(Submit()), "bare");
  EXPECT_THAT(Refusal(R"("image": "i", "gpus": 0.5)"), HasSubstr("pool far hands out whole GPUs"));
  Join("engine", "lab", "runs_images: true");
  EXPECT_EQ(NodeOf(Submit(R"("image": "i", "gpus": 0.5)")), "engine");
  const JobId id = Submit(R"("image": "i")");
  PassInspection(id);
  EXPECT_EQ(NodeOf(id), "c/n");
  EXPECT_EQ(LastStart().replicas(0).agent(), "c");
  EXPECT_FALSE(LastStart().leased());
}

TEST_F(SitesTest, AJobThatWaitsIsKeptOffASiteThatComesLater) {
  const JobId id = Submit();
  EXPECT_EQ(Job(id).reason(), "pool_unavailable");
  Join("c", "far", "kind: CLUSTER");
  EXPECT_EQ(State(id), v1::Job::queued);
  Join("m", "lab");
  EXPECT_EQ(NodeOf(id), "m");
}

TEST_F(SitesTest, AMachineRunsOnlyTheJobsThatItsAccountsAllow) {
  Join("bobs", "far", R"(accounts: PRIVATE user: "bob")");
  EXPECT_EQ(TrySubmit("").error().code, ErrorCode::kDenied);
  Join("shared", "lab", R"(accounts: SHARED user: "berth")");
  EXPECT_EQ(NodeOf(Submit()), "shared");
  EXPECT_FALSE(LastStart().has_uid());
  caller_.name = "bob";
  EXPECT_EQ(NodeOf(Submit()), "bobs");
  caller_ = {"root", Role::kUser, options_.server_uid};
  EXPECT_EQ(NodeOf(Submit()), "bobs");
  EXPECT_THAT(Refusal(R"("pool": "lab")"), HasSubstr("runs no job as root"));
}

TEST_F(SitesTest, AGangOnMachinesKeepsItsSitingOverARestart) {
  Join("m1", "lab");
  Join("m2", "lab");
  Join("m3", "far");
  EXPECT_THAT(Refusal(R"("gpus": 8, "replicas": 3)"), HasSubstr("all in one cluster or one pool"));
  Submit(R"("gpus": 5, "replicas": 2)");
  const internal::Start start = LastStart();
  EXPECT_EQ(start.replicas(1).address(), "m2.test");
  EXPECT_TRUE(start.leased());
  Submit(R"("gpus": 3, "replicas": 2, "pool": "lab")");
  EXPECT_NE(LastStart().master_port(), start.master_port());

  ASSERT_TRUE(Configure(R"({"pools": [{"name": "lab"}]})"));
  Restart(/*report_nodes=*/false);
  const internal::Start resumed =
      std::ranges::min(Sent(Command::kStart), {}, [](const Command& each) {
        return each.start().key().job();
      }).start();
  EXPECT_TRUE(resumed.leased());
  EXPECT_EQ(resumed.master_port(), start.master_port());
  EXPECT_EQ(resumed.replicas(1).address(), "m2.test");
}

TEST_F(SitesTest, WhatCannotBeSeenIsNeitherStuckNorLostNorToBlame) {
  ASSERT_TRUE(Configure(
      R"({"pools": [{"name": "lab"}, {"name": "far"}], "healing": {"quarantine": {"failures": 1}}})"));
  Join("m", "lab");
  Join("other", "far");
  const JobId id = Submit(R"("pool": "lab", "stallTimeout": "1m")");
  Started(id);
  loop_->Advance(1s);
  AddNode("m", R"(agent: "m" conditions { key: "Ready" value: "False" })");
  PutSite("m", "lab", kAway);
  loop_->Advance(1h);
  EXPECT_EQ(State(id), v1::Job::running);
  EXPECT_THAT(Job(id).message(), HasSubstr("agent m is not connected"));
  EXPECT_EQ(NodeOf(Submit()), "other");
  EXPECT_EQ(Job(Submit(R"("pool": "lab")")).message(),
            "pool lab is offline: agent m is not connected");

  Join("m", "lab");
  loop_->Advance(50s);
  EXPECT_EQ(State(id), v1::Job::running);
  Ended(id, 0, "cause: LOST");
  EXPECT_EQ(NodeOf(id), "m");
}

TEST_F(SitesTest, AgentsGoOnWhileTheServersOwnClusterHasAProblem) {
  backend_.own_traits = {.name = "cluster", .runs_images = true};
  Restart();
  Join("c", "lab", "kind: CLUSTER");
  Report(R"(health { problem: "the API server is down" })");
  const JobId id = Submit(R"("image": "i", "gpus": 8)");
  EXPECT_EQ(LastInspector(), "c");
  PassInspection(id);
  EXPECT_EQ(NodeOf(id), "c/n");

  const JobId next = Submit(R"("image": "i", "gpus": 8)");
  PassInspection(next);
  EXPECT_THAT(Why(next).message(), HasSubstr("Pool default is offline: the API server is down."));
  Report("health {}");
  EXPECT_EQ(State(next), v1::Job::starting);
}

TEST_F(SitesTest, OthersPodsStayOnTheServersOwnCluster) {
  backend_.own_traits = {.name = "cluster", .runs_images = true};
  Restart();
  Join("c", "far", "kind: CLUSTER");
  Report(R"(workload { key: "w" namespace: "n" roles { pods { name: "p" uid: "u" } } })");
  EXPECT_EQ(LastStart().replicas(0).agent(), "");
}

TEST_F(SitesTest, AnInspectionOutlivesItsClusterAndEnds) {
  Join("near", "lab", "kind: CLUSTER");
  Join("c", "far", "kind: CLUSTER");
  const JobId id = Submit(R"("image": "i")");
  EXPECT_EQ(LastInspector(), "c");
  PutSite("c", "far", std::string("kind: CLUSTER") + kAway);
  EXPECT_EQ(LastInspector(), "near");
  PutSite("near", "lab", std::string("kind: CLUSTER") + kAway);
  EXPECT_THAT(Job(id).warnings(0), HasSubstr("no cluster that could run it was connected"));
  Join("near", "lab", "kind: CLUSTER");
  EXPECT_EQ(NodeOf(id), "near/n");

  const JobId large = Submit(R"("image": "i", "gpus": 16, "pool": "far")");
  EXPECT_EQ(Job(large).reason(), "pool_unavailable");
}

TEST_F(SitesTest, AJobThatOneClusterRefusesRunsOnlyOnOthers) {
  const auto join_both = [this] {
    Join("a", "lab", "kind: CLUSTER");
    Join("b", "lab", "kind: CLUSTER");
  };
  join_both();
  const JobId array = Submit(R"("image": "i", "gpus": 8, "array": "0-1")");
  EXPECT_EQ(LastInspector(), "a");
  FailInspection(array);
  EXPECT_EQ(LastInspector(), "b");
  PassInspection(array);
  EXPECT_EQ(Job(array).warnings(0), "cluster a refused it: no");
  EXPECT_EQ(NodeOf(array + 1), "b/n");

  Restart(/*report_nodes=*/false);
  Report("health {}");
  join_both();
  EXPECT_THAT(Why(array + 2).message(), HasSubstr("1 is in a cluster that refused it"));
  Ended(array + 1);
  EXPECT_EQ(NodeOf(array + 2), "b/n");
}

TEST_F(SitesTest, ARefusalFailsAJobThatCouldRunNowhereElse) {
  Join("a", "far", "kind: CLUSTER");
  Join("b", "lab", "kind: CLUSTER");
  AddNode("a/second", R"(agent: "a")");
  const JobId large = Submit(R"("image": "i", "gpus": 8, "replicas": 2)");
  FailInspection(large);
  EXPECT_EQ(Job(large).message(), "cluster a refused it: no");
  EXPECT_EQ(State(large), v1::Job::failed);

  Join("m", "lab", "runs_images: true");
  const JobId mistyped = Submit(R"("image": "i")");
  const JobId unwelcome = Submit(R"("image": "i")");
  for (int cluster = 0; cluster < 2; ++cluster) {
    FailInspection(mistyped, "image_refused");
    FailInspection(unwelcome);
  }
  EXPECT_EQ(Job(mistyped).reason(), "image_refused");
  EXPECT_EQ(NodeOf(unwelcome), "m");

  // Its refusals go when it ends, and so it is checked anew.
  Ended(unwelcome);
  Restart(/*report_nodes=*/false);
  Report("health {}");
  Join("a", "far", "kind: CLUSTER");
  ASSERT_TRUE(Call(&Service::RequeueJob, About(unwelcome)));
  EXPECT_EQ(LastInspector(), "a");
  PassInspection(unwelcome);
  EXPECT_EQ(NodeOf(unwelcome), "a/n");
}

TEST_F(SitesTest, AReservationOutlastsARestartWhicheverAgentReturnsFirst) {
  Join("m1", "lab");
  Join("m2", "lab");
  Started(Submit(R"("gpus": 8, "time": "1h")"));
  Submit(R"("gpus": 8, "replicas": 2)");
  const JobId endless = Submit(R"("gpus": 1)");
  const auto restart_with_only_m2 = [this] {
    loop_->Advance(2min);
    Restart(/*report_nodes=*/false);
    for (const char* agent : {"m1", "m2"}) PutSite(agent, "lab", kAway);
    Report("health {}");
    Join("m2", "lab");
  };
  restart_with_only_m2();
  EXPECT_THAT(Job(endless).message(), HasSubstr("agents are returning"));
  AddNode("m1", R"(agent: "m1")");
  PutSite("m1", "lab");
  EXPECT_EQ(Job(endless).reason(), "reservation");

  restart_with_only_m2();
  loop_->Advance(20s);
  EXPECT_EQ(NodeOf(endless), "m2");
}

TEST_F(SitesTest, AJobThatNeedsAnAbsentAgentSaysSo) {
  Join("m1", "lab");
  Join("m2", "lab");
  Submit(R"("gpus": 8, "exclude": ["m1"])");
  PutSite("m1", "lab", kAway);
  const JobId gang = Submit(R"("gpus": 8, "replicas": 2)");
  EXPECT_EQ(Job(gang).reason(), "pool_unavailable");
  EXPECT_EQ(Job(gang).message(), "in pool lab, agent m1 is not connected");
  EXPECT_EQ(Job(Submit(R"("gpus": 8)")).reason(), "resources");
}

TEST_F(SitesTest, AMachineGetsNoSecretThatItDoesNotNeed) {
  ASSERT_TRUE(Configure(R"({"pools": [{"name": "lab"}],
      "templates": [{"name": "t", "spec": {"priorityClassName": "x"}}],
      "queues": [{"name": "default", "template": "t", "pullSecrets": ["s"]}]})"));
  Join("m", "lab", "runs_images: true");
  const auto env_of = [this](std::string_view fields) {
    v1::SubmitJobRequest request = Submission(fields);
    request.mutable_submitter()->add_env("BERTH_TOKEN=mine");
    request.mutable_submitter()->add_env("KEY=1");
    EXPECT_TRUE(Ask(&Service::SubmitJob, request)->value());
    return LastStart().submitter().env();
  };
  EXPECT_THAT(env_of(""), testing::ElementsAre("KEY=1"));
  EXPECT_THAT(env_of(R"("image": "i")"), testing::IsEmpty());
  EXPECT_EQ(LastStart().roles(0).templates_size() + LastStart().pull_secrets_size(), 0);
}

TEST_F(SitesTest, AJobStaysOffTheServersMachineOnceItsAgentHasGone) {
  backend_.own_traits.name = "scripted";
  options_ = {.tenancy = Tenancy::kPrivate, .server_uid = 7};
  config_ = {};
  Restart();
  Join("m", "default");
  PutSite("m", "default", kAway);
  const JobId id = Submit();
  Restart();
  EXPECT_EQ(State(id), v1::Job::queued);
  EXPECT_THAT(Why(id).message(), HasSubstr("has no account for the job's owner"));
}

TEST_F(SitesTest, AnAgentLetsNobodyRequeueAJobAsTheServersUser) {
  backend_.own_traits.name = "scripted";
  Restart();
  const JobId id = Submit();
  Ended(id);
  options_ = {.tenancy = Tenancy::kPrivate, .server_uid = 7};
  Restart();
  Join("m", "lab");
  EXPECT_FALSE(Call(&Service::RequeueJob, About(id)));
}

}  // namespace
}  // namespace berth::control
