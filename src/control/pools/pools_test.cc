#include "control/testing/fleet_fixture.h"

namespace berth::control {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class PoolsTest : public FleetTest {
 protected:
  static constexpr const char* kCloud = R"({"name": "cloud", "gpuType": "l4",
      "commands": {"create": "a", "list": "b", "delete": "c"},
      "sizing": {"machine": {"cpu": 8, "memory": "32Gi", "gpus": 2}, "maxMachines": 3}})";

  v1::ListPoolsResponse List() {
    return Ask(&Service::ListPools, v1::ListPoolsRequest())->value().value();
  }
  v1::Node FirstNode() {
    return Ask(&Service::ListNodes, v1::ListNodesRequest())->value()->nodes(0);
  }
};

TEST_F(PoolsTest, WorkGoesByPriorityAmongThePoolsThatTakeIt) {
  ASSERT_TRUE(
      Configure(R"({"queues": [{"name": "team"}, {"name": "sub", "parent": "team"}], "pools": [
      {"name": "low"}, {"name": "high", "priority": 1},
      {"name": "spot", "priority": 2, "preemptible": true},
      {"name": "theirs", "priority": 3, "queues": ["team"]},
      {"name": "special", "priority": 4, "requiresSelector": true}]})"));
  for (const char* pool : {"low", "high", "spot", "theirs", "special"}) Join(pool, pool);
  const std::string tolerant = R"("gpus": 8, "tolerations": [{"operator": "Exists"}])";
  EXPECT_EQ(NodeOf(Submit(tolerant)), "high");
  EXPECT_EQ(NodeOf(Submit(tolerant)), "low");
  const JobId third = Submit(tolerant);
  EXPECT_THAT(Why(third).message(),
              HasSubstr("1 is in pool spot (which takes only preemptible jobs)"));
  EXPECT_EQ(Why(third).excluded_nodes().at("pool"), 3);
  EXPECT_EQ(NodeOf(Submit(R"("preemptible": true)")), "spot");
  EXPECT_EQ(NodeOf(Submit(R"("queue": "sub")")), "theirs");
  EXPECT_EQ(Job(Submit(R"("pool": "special")")).ranks(0).pool(), "special");

  EXPECT_EQ(Refusal(R"("pool": "spot")"),
            "pool spot takes only preemptible jobs: give --preemptible");
  EXPECT_THAT(Refusal(R"("pool": "hihg")"), HasSubstr("did you mean high?"));
}

TEST_F(PoolsTest, AReloadMovesOwnNodesAndWaitingJobsBetweenPools) {
  backend_.own_traits.name = "scripted";
  Restart(/*report_nodes=*/false);
  Report(R"(node { name: "a" gpus: "" labels { key: "tier" value: "x" }
                   resources { key: "cpu" value: 1000 } })");
  Report("health {}");
  const JobId id = Submit(R"("gpus": 1, "gpuType": "l4", "waitForNodes": true)");
  const std::string pool =
      R"({"pools": [{"name": "x", "gpuType": "l4", "nodeSelector": {"tier": "x"})";
  ASSERT_TRUE(Configure(pool + R"(, "preemptible": true}]})"));
  EXPECT_EQ(FirstNode().labels().at("berth.dev/pool"), "x");
  EXPECT_EQ(State(id), v1::Job::queued);
  ASSERT_TRUE(Configure(pool + "}]}"));
  EXPECT_EQ(NodeOf(id), "a");
  ASSERT_TRUE(Configure("{}"));
  EXPECT_EQ(FirstNode().pool(), "default");
  EXPECT_EQ(FirstNode().gpus(0).type(), "");
  EXPECT_FALSE(FirstNode().labels().contains("berth.dev/pool"));
}

TEST_F(PoolsTest, APoolThatJobsNameStaysAndOneThatHasLeftTakesNoWork) {
  ASSERT_TRUE(Configure(R"({"pools": [{"name": "lab"}, {"name": "old"}]})"));
  Join("m", "old");
  const JobId id = Submit(R"("pool": "lab")");
  EXPECT_EQ(Job(id).reason(), "pool_unavailable");
  EXPECT_EQ(Job(id).message(), "pool lab is offline: no agent has joined it");
  EXPECT_THAT(Configure(R"({"pools": [{"name": "old"}]})").error().message,
              HasSubstr("name pool lab"));

  ASSERT_TRUE(Configure(R"({"pools": [{"name": "lab"}]})"));
  EXPECT_EQ(FirstNode().state(), "no_pool");
  EXPECT_THAT(Refusal(""), HasSubstr("pool old has left the config"));
  Join("n", "lab");
  EXPECT_EQ(NodeOf(id), "n");
}

TEST_F(PoolsTest, WorkLeavesADegradedPoolAndReturns) {
  ASSERT_TRUE(Configure(R"({"pools": [{"name": "first", "priority": 1}, {"name": "second"}]})"));
  Join("a", "first");
  Join("b", "second");
  const auto events = service_->WatchEvents(caller_, {});
  SetOutlook("first", {.degraded = "starts are slow"});
  const v1::Event event = Next(events)->value()->at(0);
  EXPECT_EQ(event.pool() + " " + event.reason(), "first pool_degraded");
  EXPECT_EQ(List().pools(0).health(), "degraded");
  EXPECT_TRUE(pools().Members("first").at(0).ready);
  EXPECT_EQ(NodeOf(Submit()), "b");

  SetOutlook("second", {.degraded = "too few machines"});
  const JobId id = Submit();
  EXPECT_EQ(Job(id).reason(), "pool_unavailable");
  EXPECT_THAT(Why(id).message(), AllOf(HasSubstr("Pool first is degraded: starts are slow."),
                                       HasSubstr("Pool second is degraded: too few machines.")));
  SetOutlook("first", {});
  EXPECT_EQ(NodeOf(id), "a");
}

TEST_F(PoolsTest, AJobWaitsForAPoolThatCouldGrowToHoldIt) {
  ASSERT_TRUE(Configure(fmt::format(
      R"({{"queues": [{{"name": "small", "limit": {{"gpus": 1}}}}], "pools": [{}]}})", kCloud)));
  const JobId id = Submit(R"("gpus": 1, "gpuType": "l4", "replicas": 6)");
  EXPECT_EQ(Job(id).totals().cpu(), 24);
  EXPECT_EQ(Job(id).reason(), "pool_growing");
  SetOutlook("cloud", {.pending = 3});
  EXPECT_THAT(Why(id).message(),
              AllOf(HasSubstr("Pool cloud is growing by 3 machines."), Not(HasSubstr("no nodes"))));
  EXPECT_EQ(List().pools(0).pending().at("gpus"), 6);
  EXPECT_EQ(Job(Submit(R"("gpus": 2, "queue": "small")")).reason(), "queue_limit");

  EXPECT_THAT(
      Refusal(R"("gpus": 1, "replicas": 7)"),
      HasSubstr(
          "Pool cloud can grow to 3 machines, each with 2 l4 GPUs, 8 CPUs and 32Gi of memory."));
  EXPECT_THAT(Refusal(R"("gpus": 1, "gpuType": "h100")"), HasSubstr("could never start"));
}

TEST_F(PoolsTest, AJobGetsItsShareOfANodeThatComesLater) {
  ASSERT_TRUE(Configure(R"({"pools": [{"name": "lab"}]})"));
  const JobId id = Submit(R"("gpus": 2, "pool": "lab")");
  const JobId frugal = Submit(R"("gpus": 2, "cpu": 1, "pool": "lab")");
  Submit(R"("gpus": 1, "pool": "lab", "array": "0-19")");
  Join("m", "lab");
  EXPECT_EQ(Job(id).totals().cpu(), 16);
  EXPECT_EQ(Job(frugal).totals().cpu(), 1);
  EXPECT_EQ(Job(frugal).totals().memory_bytes(), int64_t{128} << 30);
  EXPECT_EQ(LastStart().roles(0).request().resources().at("cpu"), 8000);
}

TEST_F(PoolsTest, MachinesAreBoughtWhileTheServersOwnClusterNeverAnswers) {
  backend_.own_traits = {.name = "cluster", .runs_images = true};
  ASSERT_TRUE(Configure(fmt::format(R"({{"pools": [{}]}})", kCloud)));
  Restart(/*report_nodes=*/false);
  int changes = 0;
  const Subscription listening = pools().OnChange([&changes] { ++changes; });
  Report(R"(health { problem: "no answer" })");
  EXPECT_EQ(changes, 0);
  loop_->Advance(std::chrono::minutes(1));
  EXPECT_GT(changes, 0);
  EXPECT_EQ(Job(Submit(R"("gpus": 1)")).reason(), "pool_growing");
}

TEST_F(PoolsTest, AReloadThatLetsMachinesBeBoughtEndsTheWaitForNodes) {
  backend_.own_traits = {.name = "cluster", .runs_images = true};
  Restart(/*report_nodes=*/false);
  Report(R"(health { problem: "no answer" })");
  loop_->Advance(std::chrono::minutes(1));
  ASSERT_TRUE(Configure(fmt::format(R"({{"pools": [{}]}})", kCloud)));
  EXPECT_EQ(Job(Submit(R"("gpus": 1)")).reason(), "pool_growing");
}

TEST_F(PoolsTest, AnEmptyPoolSaysWhatItLacks) {
  backend_.own_traits.name = "scripted";
  Restart();
  ASSERT_TRUE(
      Configure(R"({"pools": [{"name": "x", "nodeSelector": {"a": "b"}}, {"name": "lab"}]})"));
  EXPECT_THAT(List().pools(0).message(), HasSubstr("nodeSelector finds none"));
  EXPECT_THAT(Refusal(R"("gpus": 16)"), HasSubstr("with --pool lab it waits"));
}

TEST_F(PoolsTest, APoolThatCannotGrowMayStillTakeWork) {
  ASSERT_TRUE(Configure(fmt::format(R"({{"pools": [{}]}})", kCloud)));
  Join("m", "cloud");
  SetOutlook("cloud", {.degraded = "out of stock", .takes_work = true});
  EXPECT_EQ(NodeOf(Submit(R"("gpus": 8)")), "m");
  EXPECT_EQ(Job(Submit(R"("gpus": 1)")).reason(), "resources");
}

TEST_F(PoolsTest, MachinesToComeHaveTheLabelsThatTheSizerExpects) {
  ASSERT_TRUE(Configure(fmt::format(R"({{"pools": [{}]}})", kCloud)));
  const std::string picky = R"("nodeSelector": {"disk": "ssd"})";
  EXPECT_THAT(Refusal(picky), HasSubstr("could never start"));
  SetOutlook("cloud", {.labels = {{"disk", "ssd"}}});
  EXPECT_EQ(Refusal(picky), "accepted");
}

TEST_F(PoolsTest, AFullPoolSaysThatItIsAtItsMaximum) {
  ASSERT_TRUE(Configure(fmt::format(R"({{"pools": [{}]}})", kCloud)));
  Join("m", "cloud");
  Submit(R"("gpus": 8)");
  const JobId id = Submit(R"("gpus": 1)");
  EXPECT_EQ(Job(id).reason(), "resources");
  EXPECT_THAT(Why(id).message(), HasSubstr("Pool cloud is at its maximum of 3 machines."));
}

TEST_F(PoolsTest, TheSizerHearsOfChangesAndClosesNodes) {
  using namespace std::chrono_literals;
  ASSERT_TRUE(Configure(fmt::format(R"({{"pools": [{}]}})", kCloud)));
  int changes = 0;
  const Subscription listening = pools().OnChange([&changes] { ++changes; });
  pools().Close("m", "it was idle");
  Join("m", "cloud");
  const JobId id = Submit();
  EXPECT_GT(changes, 0);
  EXPECT_EQ(FirstNode().state(), "leaving");
  EXPECT_TRUE(pools().Members("cloud").at(0).idle());

  pools().Reopen("m");
  loop_->RunReady();
  EXPECT_FALSE(pools().Members("cloud").at(0).idle());
  EXPECT_EQ(pools().StartTimesOf("cloud").starting_since, std::vector{loop_->Now()});
  loop_->Advance(3s);
  Started(id);
  EXPECT_EQ(pools().StartTimesOf("cloud").recent.at(0).took, 3s);
  Ended(id);
  EXPECT_EQ(pools().Members("cloud").at(0).last_used, loop_->Now());
}

TEST_F(PoolsTest, WorkersServeOneQueueAndTheirRoomIsListedOnce) {
  backend_.own_traits = {.name = "cluster", .runs_images = true};
  Restart();
  ASSERT_TRUE(Configure(
      R"({"queues": [{"name": "default", "defaults": {"image": "usual:1"}}, {"name": "other"}],
      "pools": [{"name": "warm", "priority": 1, "gpuType": "h100", "workers": {"image": "warm:1"},
                 "sizing": {"machine": {"cpu": 64, "memory": "512Gi", "gpus": 8}, "maxMachines": 1}}]})"));
  Report(R"(occupant { key: "w" node: "a" demand { gpu_milli: 8000 } endless: true relet: true })");
  Join("w", "warm", "kind: WORKER");
  EXPECT_EQ(List().pools(0).capacity().at("gpus") + List().pools(1).capacity().at("gpus"), 16);

  EXPECT_EQ(NodeOf(Submit(R"("pool": "warm", "gpus": 0.5)")), "w");
  EXPECT_EQ(NodeOf(Submit(R"("image": "warm:1", "gpus": 0.5)")), "w");
  EXPECT_FALSE(LastStart().roles(0).spec().has_image());
  EXPECT_TRUE(Sent(internal::Command::kInspect).empty());
  EXPECT_THAT(Refusal(R"("pool": "warm", "image": "x:1")"), HasSubstr("or name warm:1"));
  EXPECT_THAT(Refusal(R"("pool": "warm", "queue": "other")"),
              HasSubstr("serves only queue default"));
  EXPECT_EQ(Job(Submit()).spec().roles(0).image(), "usual:1");
}

}  // namespace
}  // namespace berth::control
