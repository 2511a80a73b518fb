#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using namespace std::chrono_literals;
using internal::Command;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class WorkloadsTest : public ServiceTest {
 protected:
  // A workload in namespace "team", of `pods` pods with `gpus` each, named KEY-0, KEY-1 and so on.
  void Workload(const std::string& key, int pods, int gpus, const std::string& fields = "") {
    std::string listed;
    for (int i = 0; i < pods; ++i) {
      listed += fmt::format(R"( pods {{ name: "{0}-{1}" uid: "{0}-{1}" }})", key, i);
    }
    Report(fmt::format(R"(workload {{ key: "{0}" name: "{0}" namespace: "team" create_micros: 1
                                      roles {{ demand {{ gpu_milli: {1} }} {2} }} {3} }})",
                       key, gpus * 1000, listed, fields));
  }

  std::vector<internal::Verdict> Verdicts() {
    loop_->Advance(2s);
    std::vector<internal::Verdict> verdicts;
    for (const Command& command : Sent(Command::kVerdict)) verdicts.push_back(command.verdict());
    return verdicts;
  }
};

TEST_F(WorkloadsTest, PodsShareTheLineWithSubmittedJobs) {
  const JobId submitted = Submit(R"("gpus": 8)");
  Workload("g", 2, 8);
  EXPECT_EQ(Job(2).namespace_(), "team");
  EXPECT_THAT(Why(2).message(), HasSubstr("room for 1"));
  Ended(submitted);
  const internal::Start start = Sent(Command::kStart).back().start();
  EXPECT_EQ(start.workload(), "g");
  EXPECT_EQ(start.replicas(1).pod().uid(), "g-1");
}

TEST_F(WorkloadsTest, AFailedPodLeavesTheOthersRunning) {
  Workload("g", 2, 8);
  Ended(1, 1, "exit_code: 3");
  EXPECT_THAT(Sent(Command::kStop), IsEmpty());
  Ended(1, 0);
  EXPECT_THAT(Job(1).message(), HasSubstr("pod g-1"));
  EXPECT_EQ(Job(1).exit_code(), 3);
  Workload("g", 2, 8);
  EXPECT_EQ(State(2), v1::Job::starting);
}

TEST_F(WorkloadsTest, AVerdictComesOnlyWhenTheCauseChanges) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "team", "limit": {"gpus": 16}}]})"));
  Workload("first", 1, 1);
  const JobId other = Submit(R"("gpus": 8)");
  Workload("big", 2, 8);
  ASSERT_THAT(Verdicts(), SizeIs(1));
  EXPECT_EQ(Verdicts()[0].reason(), "queue_limit");
  EXPECT_FALSE(Verdicts()[0].needs_nodes());
  Report(R"(occupant { key: "o" node: "a" })");
  EXPECT_THAT(Verdicts(), SizeIs(1));

  Ended(1);
  ASSERT_THAT(Verdicts(), SizeIs(2));
  EXPECT_TRUE(Verdicts()[1].needs_nodes());
  Ended(other);
  EXPECT_THAT(Verdicts(), SizeIs(2));
}

TEST_F(WorkloadsTest, AGangWithNoPodsYetIsJudgedByWhatItExpects) {
  for (const int expected : {2, 3}) {
    Report(fmt::format(R"(workload {{ key: "g" namespace: "team" wait_reason: "incomplete"
                             roles {{ demand {{ gpu_milli: 8000 }} expected: {} }} }})",
                       expected));
    EXPECT_EQ(Verdicts().back().admissible(), expected == 2);
  }
  EXPECT_EQ(Job(1).reason(), "incomplete");
  Workload("g", 2, 8);
  EXPECT_EQ(State(1), v1::Job::starting);
}

TEST_F(WorkloadsTest, ANamespaceUsesOnlyTheQueuesThatItMay) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "theirs", "namespaces": ["other"]},
                                       {"name": "ours", "namespaces": ["team"]}]})"));
  Workload("plain", 1, 1);
  EXPECT_EQ(Job(1).queue(), "ours");
  Workload("trespasser", 1, 1, R"(queue: "theirs")");
  EXPECT_EQ(Job(2).reason(), "queue_refused");
  EXPECT_THAT(Verdicts().back().message(), HasSubstr("team may not use queue theirs"));
  Workload("bound", 1, 1, R"(queue: "theirs" nodes: "a")");
  EXPECT_EQ(Job(3).queue(), "ours");

  ASSERT_TRUE(Configure(R"({"queues": [{"name": "theirs"}, {"name": "ours"}]})"));
  EXPECT_EQ(State(2), v1::Job::starting);
}

TEST_F(WorkloadsTest, PodsFoundBoundAreCountedAndYieldToPriority) {
  Workload("found", 2, 8, R"(nodes: "a" nodes: "b" protected: true)");
  EXPECT_TRUE(Sent(Command::kStart).at(0).start().resumed());
  Workload("urgent", 1, 8, "priority: 5");
  EXPECT_THAT(Sent(Command::kStop), IsEmpty());

  Workload("found", 2, 8, R"(nodes: "a" nodes: "b")");
  EXPECT_EQ(Sent(Command::kStop).at(0).stop().reason(), "evicted");
  Ended(1, 0, "cause: STOPPED exit_code: 0");
  Ended(1, 1, "cause: STOPPED exit_code: 0");
  EXPECT_EQ(std::pair(State(1), Job(1).reason()),
            std::pair(v1::Job::failed, std::string("evicted")));
  EXPECT_EQ(State(2), v1::Job::starting);
}

TEST_F(WorkloadsTest, ALongerTimeLimitRespectsReservationsAndTheQueuesMaximum) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "default", "maxTime": "10h"}]})"));
  const auto limit_pod = [this](Duration limit) {
    Workload("p", 1, 8, fmt::format("time_limit_micros: {}", limit.count()));
  };
  Submit(R"("gpus": 8, "time": "2h")");
  Submit(kWholeCluster);
  limit_pod(1h);
  Started(3);
  limit_pod(90min);
  limit_pod(5h);
  EXPECT_EQ(Job(3).warnings(0), "it keeps its old time limit");
  caller_.role = Role::kOperator;
  EXPECT_THAT(Job(3).warnings(0), HasSubstr("5h would delay job 2"));
  limit_pod(11h);
  EXPECT_THAT(Job(3).warnings(0), HasSubstr("over its queue's maximum"));
  loop_->Advance(80min);
  EXPECT_EQ(State(3), v1::Job::running);
  loop_->Advance(11min);
  EXPECT_EQ(State(3), v1::Job::stopping);
}

TEST_F(WorkloadsTest, AResizeIsCounted) {
  Workload("g", 2, 8);
  Workload("next", 1, 4);
  EXPECT_EQ(State(2), v1::Job::queued);
  Workload("g", 2, 4);
  EXPECT_EQ(State(2), v1::Job::starting);
}

TEST_F(WorkloadsTest, OnePodsResizeIsCountedForItAlone) {
  Workload("g", 2, 4, R"(nodes: "a" nodes: "b")");
  Report(R"(workload { key: "g" namespace: "team"
              roles { demand { gpu_milli: 8000 } pods { name: "g-1" uid: "g-1" } }
              roles { demand { gpu_milli: 4000 } pods { name: "g-0" uid: "g-0" } } })");
  Workload("next", 2, 4);
  EXPECT_EQ(State(2), v1::Job::queued);
  Workload("next", 1, 4);
  EXPECT_EQ(Sent(Command::kStart).back().start().replicas(0).node(), "a");
}

TEST_F(WorkloadsTest, AVictimThatBecomesProtectedRunsOnAndAnotherGoes) {
  Workload("cheap", 1, 8, R"(nodes: "a")");
  Workload("dear", 1, 8, R"(nodes: "b" priority: 1)");
  Started(1);
  Workload("urgent", 1, 8, "priority: 5");
  EXPECT_EQ(State(1), v1::Job::stopping);
  Workload("cheap", 1, 8, "protected: true");
  EXPECT_EQ(State(1), v1::Job::running);
  EXPECT_EQ(State(2), v1::Job::stopping);
  Ended(1);
  EXPECT_EQ(State(1), v1::Job::succeeded);
}

TEST_F(WorkloadsTest, ACancellationOutlivesAnEvictionThatIsCalledOff) {
  caller_.role = Role::kOperator;
  Workload("cheap", 2, 8);
  Workload("urgent", 1, 8, "priority: 5");
  ASSERT_TRUE(Call(&Service::CancelJob, R"({"id": 1})"));
  Workload("cheap", 2, 8, "protected: true");
  EXPECT_EQ(State(1), v1::Job::stopping);
  EXPECT_EQ(Sent(Command::kStop).back().stop().reason(), "cancelled");
}

TEST_F(WorkloadsTest, ARestartKeepsNumbersAndDropsWhatIsGone) {
  Workload("running", 2, 8);
  Workload("kept", 1, 8);
  Workload("deleted", 1, 8);
  Restart(/*report_nodes=*/false);
  AddNode("a");
  AddNode("b");
  Workload("kept", 1, 8);
  Workload("running", 2, 8, R"(nodes: "a" nodes: "b")");
  Report("health {}");
  EXPECT_THAT(disk_.jobs, SizeIs(3));
  EXPECT_EQ(State(1), v1::Job::starting);
  EXPECT_EQ(State(2), v1::Job::queued);
  EXPECT_EQ(State(3), v1::Job::cancelled);
}

TEST_F(WorkloadsTest, NewPodsUnderAnOldKeyWaitForItsJobToEnd) {
  Workload("g", 1, 1);
  Report(R"(workload { key: "g" namespace: "team" roles { pods { name: "g-0" uid: "new" } } })");
  EXPECT_THAT(disk_.jobs, SizeIs(1));
  Ended(1, 0, "cause: LOST");
  EXPECT_EQ(Sent(Command::kStart).back().start().replicas(0).pod().uid(), "new");
}

TEST_F(WorkloadsTest, TheyCanBeHeldAndCancelledButNotEdited) {
  caller_.role = Role::kOperator;
  Workload("g", 3, 8);
  EXPECT_THAT(Call(&Service::UpdateJob, R"({"id": 1, "priority": 1})").error().message,
              HasSubstr("change those instead"));
  ASSERT_TRUE(Call(&Service::HoldJob, R"({"id": 1})"));
  Workload("g", 2, 8);
  EXPECT_EQ(Verdicts().back().reason(), "held");
  ASSERT_TRUE(Call(&Service::CancelJob, R"({"id": 1})"));
  EXPECT_TRUE(Verdicts().back().cancelled());
  EXPECT_THAT(Sent(Command::kStart), IsEmpty());
}

}  // namespace
}  // namespace berth::control
