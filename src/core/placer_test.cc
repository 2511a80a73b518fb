#include <set>

#include "core/testing/scene.h"

namespace berth::core {
namespace {

using Placing = Scene;

TEST(GpuTypes, MatchByWholeWordsWithoutRegardToCase) {
  EXPECT_TRUE(GpuTypeMatches("h100", "NVIDIA-H100-80GB-HBM3"));
  EXPECT_TRUE(GpuTypeMatches("H100-80gb", "NVIDIA H100 80GB HBM3"));
  EXPECT_FALSE(GpuTypeMatches("a10", "NVIDIA A100"));
  EXPECT_FALSE(GpuTypeMatches("h100-94gb", "NVIDIA H100 80GB"));
  EXPECT_FALSE(GpuTypeMatches("-", "NVIDIA H100"));
}

TEST_F(Placing, OfTwoGangsOneGetsAllAndTheOtherNothing) {
  PutNodes("abcd");
  const JobId first = Submit(Gpus(8, 4));
  const JobId second = Submit(Gpus(8, 4));
  EXPECT_THAT(Pass(), ElementsAre(first));
  EXPECT_THAT(Finish(first), ElementsAre(second));
}

TEST_F(Placing, AGangWaitsForItsLastNode) {
  PutNodes("ab");
  const JobId lone = Launch(Gpus(8));
  const JobId gang = Submit(Gpus(8, 2));
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_THAT(Finish(lone), ElementsAre(gang));
}

TEST_F(Placing, AGangWhoseLastMemberFitsNowhereHoldsNothing) {
  PutNodes("ab");
  const JobId hopeless = Submit(Gpus(1, 9), {.roles = {Gpus(9)}});
  const JobId small = Submit(Gpus(8, 2));
  EXPECT_THAT(Pass(), ElementsAre(small));
  EXPECT_EQ(CauseOf(hopeless), Cause::kNeverFits);
  EXPECT_EQ(Why(hopeless).obstacle.fit.role, 1);
}

TEST_F(Placing, UnequalMembersFindTheirNodesInEitherOrder) {
  scheduler.PutNode({.name = "big", .resources = {{"cpu", 53'000}}});
  scheduler.PutNode({.name = "small", .resources = {{"cpu", 31'000}}});
  const JobId one = Launch(Cpus(3), {.roles = {Cpus(30), Cpus(50)}});
  EXPECT_THAT(NodesOf(one), ElementsAre("big", "small", "big"));
  Finish(one);
  EXPECT_THAT(NodesOf(Launch(Cpus(50), {.roles = {Cpus(30)}})), ElementsAre("big", "small"));
}

TEST_F(Placing, RolesThatMustInterleaveAreFoundBySearch) {
  for (const char* name : {"a", "b"})
    scheduler.PutNode({.name = name, .resources = {{"cpu", 10'000}}});
  EXPECT_THAT(NodesOf(Launch(Cpus(4, 2), {.roles = {Cpus(3, 4)}})),
              ElementsAre("a", "b", "a", "a", "b", "b"));
}

TEST_F(Placing, SmallPodsKeepWholeNodesFree) {
  for (const int nodes : {4, 200}) {
    scheduler = Scheduler();
    for (int i = 0; i < nodes; ++i) scheduler.PutNode(GpuNode("n" + std::to_string(i)));
    Role role = Gpus(1);
    role.resources = scheduler.ProportionalShare(role, "main").value();
    for (int i = 0; i < 8; ++i) Launch(role);
    Launch(Gpus(8, nodes - 1));
  }
}

TEST_F(Placing, AQueueThatSpreadsUsesTheEmptiestNodes) {
  Configure({.queues = {{.name = "main", .packing = Packing::kSpread}}});
  PutNodes("abc");
  EXPECT_THAT(NodesOf(Launch(Gpus(1, 2))), ElementsAre("a", "b"));
  EXPECT_THAT(NodesOf(Launch(Gpus(1))), ElementsAre("c"));
}

TEST_F(Placing, AQueueThatSpreadsGivesEachSmallJobAnotherNode) {
  Configure({.queues = {{.name = "main", .packing = Packing::kSpread}}});
  std::set<std::string> used;
  // Few nodes are scanned, and many are looked up in the index.
  for (const size_t nodes : {3, 100}) {
    for (size_t i = used.size(); i < nodes; ++i) scheduler.PutNode(GpuNode(std::to_string(i), 0));
    for (size_t i = used.size(); i < nodes; ++i) used.insert(NodesOf(Launch(Cpus(1))).at(0));
    EXPECT_EQ(used.size(), nodes);
  }
}

TEST_F(Placing, FractionsShareADeviceAndNeverSpanTwo) {
  scheduler.PutNode(GpuNode("a", 2));
  const JobId first = Launch({.gpu_milli = 600});
  const JobId second = Launch({.gpu_milli = 300});
  EXPECT_EQ(placements[first], placements[second]);
  Launch({.gpu_milli = 600});
  const JobId last = Submit({.gpu_milli = 500});
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_EQ(CauseOf(last), Cause::kFragmentation);
}

TEST_F(Placing, LearnsToKeepAProductForThoseWhoNeedIt) {
  scheduler.PutNode(GpuNode("rare", 4, {}, "T4"));
  PutNodes("abc");
  Launch({.gpu_milli = 1000, .gpu_types = {"t4"}});
  EXPECT_NE(NodesOf(Launch(Gpus(1)))[0], "rare");
}

TEST_F(Placing, LearnsNotToStrandGpusByTakingTheirCpu) {
  scheduler.PutNode({.name = "lean", .resources = {{"cpu", 32'000}}, .gpus = {4, "x"}});
  scheduler.PutNode({.name = "rich", .resources = {{"cpu", 128'000}}, .gpus = {6, "x"}});
  Finish(Launch({.resources = {{"cpu", 8000}}, .gpu_milli = 1000}));
  EXPECT_THAT(NodesOf(Launch(Cpus(24))), ElementsAre("rich"));
}

TEST_F(Placing, TakesTypesInOrderAndOneProductForARole) {
  scheduler.PutNode({.name = "desk", .gpus = {"RTX 4090", "A100", "A100", "H100"}});
  const Role role{.gpu_milli = 1000, .gpu_types = {"h100", "a100"}};
  Role pair = role;
  pair.count = 2;
  EXPECT_THAT(placements[Launch(pair)],
              ElementsAre(Placement{"desk", {1}}, Placement{"desk", {2}}));
  EXPECT_THAT(placements[Launch(role)], ElementsAre(Placement{"desk", {3}}));
  EXPECT_EQ(CauseOf(Submit(role)), Cause::kResources);
}

TEST_F(Placing, HonoursSelectorsTaintsAndCordons) {
  Node node = GpuNode("a", 8, {{"disk", "ssd"}});
  node.taints = {{"team", "vision"}, {"soft", "", TaintEffect::kPreferNoSchedule}};
  node.schedulable = false;
  scheduler.PutNode(node);
  Submit({.node_selector = {{"disk", "hdd"}}, .tolerations = {{}}});
  Submit({.tolerations = {{"team", "speech"}}});
  Submit({.tolerations = {{"team", std::nullopt, TaintEffect::kNoExecute}}});
  const JobId welcome = Submit({.node_selector = {{"disk", "ssd"}}, .tolerations = {{"team"}}});
  EXPECT_THAT(Pass(), IsEmpty());
  node.schedulable = true;
  scheduler.PutNode(node);
  EXPECT_THAT(Pass(), ElementsAre(welcome));
}

TEST_F(Placing, OccupantsCountWhetherTheyComeBeforeOrAfterTheirNode) {
  scheduler.PutOccupant({.key = "early", .node = "a", .gpus = 6});
  PutNodes("a");
  const JobId own = Launch(Gpus(2));
  scheduler.PutOccupant({.key = "late", .node = "a", .gpus = 1});
  const JobId waiting = Submit(Gpus(2));
  EXPECT_THAT(Finish(own), IsEmpty());
  scheduler.RemoveOccupant("late");
  EXPECT_THAT(Pass(), ElementsAre(waiting));
}

TEST_F(Placing, AnEndedMemberFreesItsRoomAndLeavesTheRest) {
  PutNodes("ab");
  const JobId gang = Launch(Gpus(8, 2), {.preemptible = true});
  const JobId next = Submit(Gpus(8));
  scheduler.Release(gang, 1, now);
  scheduler.Release(gang, 1, now);
  Submit(Gpus(8));
  EXPECT_THAT(Pass(), ElementsAre(next));
  EXPECT_THAT(NodesOf(next), ElementsAre(NodesOf(gang)[1]));
  EXPECT_THAT(Victims(), IsEmpty());
}

TEST_F(Placing, AbsurdAmountsAreRefusedWithoutOverflow) {
  PutNodes("a");
  const int64_t most = std::numeric_limits<int64_t>::max();
  const JobId absurd = Submit({.count = std::numeric_limits<int>::max(),
                               .resources = {{"memory", most}},
                               .gpu_milli = most},
                              {.limit = Duration::max()});
  Launch(Gpus(1));
  EXPECT_EQ(CauseOf(absurd), Cause::kNeverFits);
}

TEST_F(Placing, AShareLeavesRoomForDaemonsAndExcludesNoNode) {
  PutNodes("a");
  scheduler.PutNode(
      {.name = "b", .resources = {{"cpu", 66'000}, {"memory", 800}}, .gpus = {8, "x"}});
  scheduler.PutOccupant(
      {.key = "daemon", .node = "b", .resources = {{"cpu", 2000}}, .endless = true});
  EXPECT_THAT(scheduler.ProportionalShare(Gpus(2), "main").value(),
              ElementsAre(Amount{"cpu", 16'000}, Amount{"memory", 200}));
  EXPECT_FALSE(scheduler.ProportionalShare(Gpus(9), "main"));
}

class Racks : public Scene {
 protected:
  // Each node is named by a letter, and followed by the digit of its rack.
  void PutRacks(const std::string& pairs, const std::string& label = "example.test/rack") {
    for (size_t i = 0; i < pairs.size(); i += 3) {
      scheduler.PutNode(GpuNode({pairs[i]}, 8, {{label, {pairs[i + 1]}}}));
    }
  }
};

TEST_F(Racks, ARequiredLevelIsWaitedFor) {
  PutRacks("a1 b1 c2 d2 e3");
  LaunchOn("a", Gpus(8));
  const JobId busy = LaunchOn("c", Gpus(8));
  const JobId gang = Submit(Gpus(8, 2), {.topology = {.required = "example.test/rack"}});
  EXPECT_THAT(Pass(), IsEmpty());
  const Explanation why = Why(gang);
  EXPECT_EQ(why.obstacle.cause, Cause::kTopology);
  EXPECT_EQ(why.obstacle.fit.best_domain_replicas, 1);
  EXPECT_TRUE(why.remedies.without_topology);
  Finish(busy);
  EXPECT_THAT(NodesOf(gang), ElementsAre("c", "d"));
}

TEST_F(Racks, APreferredLevelTakesTheTightestDomainOrGivesWay) {
  PutRacks("a1 b2 c1 d3 e1 f3");
  const Request wish{.topology = {.preferred = "example.test/rack"}};
  EXPECT_THAT(NodesOf(Launch(Gpus(8, 2), wish)), ElementsAre("d", "f"));
  Launch(Gpus(8, 4), wish);
}

TEST_F(Racks, CloudLabelsNeedNoConfigurationAndRanksFollowThem) {
  PutRacks("a1 b2 c1 d3 e2 f1", "topology.k8s.aws/network-node-layer-3");
  EXPECT_THAT(scheduler.FindNode("a").value().topology, ElementsAre(DomainName{"rack", "1"}));
  EXPECT_THAT(NodesOf(Launch(Gpus(8, 5))), ElementsAre("a", "c", "f", "b", "e"));
}

TEST_F(Racks, DomainsOfOneNameInTwoBlocksAreTwo) {
  Configure({.topology = {{"block", "b"}, {"rack", "r"}}});
  scheduler.PutNode(GpuNode("a", 8, {{"b", "1"}, {"r", "1"}}));
  scheduler.PutNode(GpuNode("b", 8, {{"b", "2"}, {"r", "1"}}));
  const JobId gang = Submit(Gpus(8, 2), {.topology = {.required = "rack"}});
  EXPECT_THAT(Pass(), IsEmpty());
  scheduler.PutNode(GpuNode("b", 8, {{"b", "1"}, {"r", "1"}}));
  EXPECT_THAT(Pass(), ElementsAre(gang));
  EXPECT_THAT(scheduler.Nodes()[1].topology,
              ElementsAre(DomainName{"block", "1"}, DomainName{"rack", "1"}));
}

TEST_F(Racks, EachRoleMayKeepToARackOfItsOwn) {
  PutRacks("a1 b2 c2 d1 e2");
  Role pair = Gpus(8, 2);
  Role triple = Gpus(8, 3);
  pair.topology.required = triple.topology.required = "example.test/rack";
  EXPECT_THAT(NodesOf(Launch(pair, {.roles = {triple}})), ElementsAre("a", "d", "b", "c", "e"));
}

}  // namespace
}  // namespace berth::core
