#include "control/nodes/quota_doubts.h"
#include "control/rules.h"
#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using namespace std::chrono_literals;
using internal::Command;
using testing::HasSubstr;

class NodesTest : public ServiceTest {
 protected:
  v1::Node Node(int place) { return Call(&Service::ListNodes, "{}")->nodes(place); }
  void SetCondition(const std::string& node, const std::string& type, const std::string& status) {
    AddNode(node, fmt::format(R"(conditions {{ key: "{}" value: "{}" }})", type, status));
  }
  // A job of `user` ends so on the node, and does not run again.
  void FailOn(const std::string& node, const std::string& user, const std::string& how) {
    caller_.name = user;
    const JobId id = Submit(fmt::format(R"("exclude": "{}")", node == "a" ? "b" : "a"));
    Ended(id, 0, how);
  }
};

TEST_F(NodesTest, ALastingConditionIsALossAndAPassingOneIsNot) {
  ASSERT_TRUE(Configure(R"({"healing": {"nodeConditions": ["GpuBroken"]}})"));
  const JobId id = Submit(R"("gpus": 8)");
  const std::string node = Job(id).ranks(0).node();
  SetCondition(node, "Ready", "Unknown");
  loop_->Advance(29s);
  SetCondition(node, "GpuBroken", "False");
  loop_->Advance(1h);
  EXPECT_TRUE(Sent(Command::kStop).empty());

  SetCondition(node, "GpuBroken", "True");
  EXPECT_EQ(Node(node == "a" ? 0 : 1).state(), "unhealthy");
  loop_->Advance(30s);
  EXPECT_THAT(Sent(Command::kStop).at(0).stop().lost_nodes(), testing::ElementsAre(node));
  Ended(id, 0, "cause: STOPPED");
  EXPECT_NE(Job(id).ranks(0).node(), node);
  EXPECT_THAT(Job(id).attempts(0).message(), HasSubstr("GpuBroken=True"));
  EXPECT_EQ(Job(id).restarts(), 1);
}

TEST_F(NodesTest, ACrashOnAnUnhealthyNodeIsALoss) {
  ASSERT_TRUE(Configure(R"({"healing": {"nodeConditions": ["GpuBroken"]}})"));
  const JobId id = Submit();
  SetCondition(Job(id).ranks(0).node(), "GpuBroken", "True");
  Ended(id, 0, "exit_code: 1");
  EXPECT_EQ(Job(id).restarts(), 1);
}

TEST_F(NodesTest, ADrainOutlivesTheServerAndEvictsOnlyIfAsked) {
  const JobId id = Submit(R"("exclude": "b")");
  EXPECT_EQ(Call(&Service::DrainNode, R"({"name": "a", "reason": "fan"})")->state(), "drained");
  EXPECT_EQ(State(id), v1::Job::starting);
  Restart();
  EXPECT_EQ(Node(0).message(), "drained by ada: fan");
  ASSERT_TRUE(Call(&Service::DrainNode, R"({"name": "a", "evict": true})"));
  Ended(id, 0, "cause: STOPPED");
  EXPECT_EQ(State(id), v1::Job::queued);
  EXPECT_EQ(Job(id).restarts(), 0);
  EXPECT_TRUE(Call(&Service::ResumeNode, R"({"name": "a"})")->schedulable());
  EXPECT_EQ(State(id), v1::Job::starting);
  EXPECT_EQ(Call(&Service::DrainNode, R"({"name": "c"})").error().code, ErrorCode::kNotFound);
  EXPECT_THAT(TrySubmit(R"("exclude": "a,c")")->explanation().advice(),
              testing::ElementsAre(HasSubstr("excludes c")));
}

TEST_F(NodesTest, QuarantineIsForATimeAndSparesTheLastNode) {
  ASSERT_TRUE(Configure(R"({"healing": {"restarts": 0, "quarantine": {"maxNodes": 5}}})"));
  for (const char* node : {"a", "b"}) {
    for (int i = 0; i < 3; ++i) FailOn(node, "ada", "cause: LOST");
  }
  Restart();
  EXPECT_EQ(Node(0).state(), "quarantined");
  EXPECT_EQ(Node(1).state(), "ready");
  const JobId id = Submit(R"("exclude": "b")");
  EXPECT_EQ(State(id), v1::Job::queued);
  loop_->Advance(1h);
  EXPECT_EQ(State(id), v1::Job::starting);
}

TEST_F(NodesTest, QuarantineHasACap) {
  ASSERT_TRUE(Configure(R"({"healing": {"restarts": 0, "quarantine": {"failures": 1}}})"));
  FailOn("a", "ada", "cause: LOST");
  AddNode("c");
  Ended(Submit(R"("exclude": "c")"), 0, "cause: LOST");
  EXPECT_EQ(Node(0).state(), "quarantined");
  EXPECT_EQ(Node(1).state(), "ready");
}

TEST_F(NodesTest, BugsInJobsAreNotHeldAgainstANode) {
  for (int i = 0; i < 5; ++i) FailOn("a", "ada", "exit_code: 1");
  FailOn("a", "bob", "exit_code: 1");
  FailOn("a", "cy", "exit_code: 0");
  FailOn("a", "di", "exit_code: 1");
  FailOn("a", "ed", "cause: OUT_OF_MEMORY");
  FailOn("a", "flo", "exit_code: 1");
  EXPECT_EQ(Node(0).state(), "ready");
  FailOn("a", "gus", "exit_code: 1");
  EXPECT_EQ(Node(0).state(), "quarantined");
}

TEST_F(NodesTest, JobsThatSucceedElsewhereAccuseANode) {
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(Node(0).state(), "ready");
    ASSERT_TRUE(Call(&Service::DrainNode, R"({"name": "b"})"));
    const JobId id = Submit(R"("retries": 1)");
    ASSERT_TRUE(Call(&Service::ResumeNode, R"({"name": "b"})"));
    Ended(id, 0, "exit_code: 1");
    Ended(id);
  }
  EXPECT_THAT(Node(0).message(), HasSubstr("3 different jobs"));
}

TEST_F(NodesTest, DoubtsQuotasThatTheNodesCannotMeet) {
  core::Scheduler scheduler;
  scheduler.PutNode({.name = "a", .gpus = {"H100", "H100"}});
  const auto doubts = [&](const std::string& queues) {
    return QuotaDoubts(ToRules(FromJson<v1::Config>(R"({"queues": [)" + queues + "]}")).policy,
                       scheduler);
  };
  EXPECT_TRUE(doubts(R"({"name": "x", "guarantee": {"gpuTypes": {"h100": 2}}})").empty());
  EXPECT_THAT(doubts(R"({"name": "x", "guarantee": {"gpus": 2}, "limit": {"gpuTypes": {"h10": 2}}},
                        {"name": "y", "guarantee": {"gpus": 1}})"),
              testing::ElementsAre(HasSubstr("guaranteed 3 GPUs"), HasSubstr("type h10,")));
}

}  // namespace
}  // namespace berth::control
