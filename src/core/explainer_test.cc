#include "core/testing/scene.h"

namespace berth::core {
namespace {

using Explaining = Scene;

MATCHER_P3(Excludes, rule, detail, nodes, "") {
  return arg.rule == rule && arg.detail == detail && arg.nodes == nodes;
}

TEST_F(Explaining, CountsEachNodeUnderTheFirstRuleThatExcludesIt) {
  const Labels ssd{{"disk", "ssd"}};
  PutNodes("ab");
  scheduler.PutNode({.name = "cordoned", .schedulable = false});
  scheduler.PutNode({.name = "tainted", .labels = ssd, .taints = {{"team"}}});
  scheduler.PutNode(GpuNode("older", 8, ssd, "A100"));
  scheduler.PutNode(GpuNode("busy", 8, ssd));
  LaunchOn("busy", Gpus(5));
  const Explanation why =
      Why(Submit({.gpu_milli = 4000, .gpu_types = {"h100"}, .node_selector = ssd}));
  const FitFacts& fit = why.obstacle.fit;
  EXPECT_EQ(why.obstacle.cause, Cause::kResources);
  EXPECT_THAT(
      fit.exclusions,
      ElementsAre(Excludes(NodeRule::kSelector, "disk=ssd", 2),
                  Excludes(NodeRule::kUnschedulable, "", 1), Excludes(NodeRule::kTaint, "team", 1),
                  Excludes(NodeRule::kGpuType, "", 1), Excludes(NodeRule::kResource, "gpu", 1)));
  EXPECT_EQ(fit.exclusions.back().most, 3000);
  EXPECT_EQ(std::tie(fit.resource, fit.needed, fit.free), std::tuple("gpu", 4000, 3000));
  EXPECT_THAT(why.remedies.gpu_products, ElementsAre("A100"));
}

TEST_F(Explaining, NamesThePodLimit) {
  scheduler.PutNode({.name = "a", .resources = {{"pods", 1}}, .gpus = {"x"}});
  scheduler.PutOccupant({.key = "web", .node = "a"});
  const JobId job = Submit(Gpus(1));
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_THAT(Why(job).obstacle.fit.exclusions,
              ElementsAre(Excludes(NodeRule::kResource, "pods", 1)));
}

TEST_F(Explaining, TellsScatteredRoomFromTooLittle) {
  PutNodes("abc");
  LaunchOn("a", Gpus(4));
  LaunchOn("b", Gpus(4));
  const Explanation why = Why(Submit(Gpus(8, 2)));
  EXPECT_EQ(why.obstacle.cause, Cause::kFragmentation);
  EXPECT_EQ(why.obstacle.fit.replicas_fitting, 1);
  EXPECT_EQ(why.remedies.replicas, 1);
  EXPECT_EQ(CauseOf(Submit(Gpus(8, 3))), Cause::kResources);
}

TEST_F(Explaining, RefusesWhatCouldNeverRunWithTheNumbers) {
  scheduler.PutNode(GpuNode("a", 8, {{"topology.kubernetes.io/zone", "z"}}, "A100"));
  scheduler.PutNode({.name = "cordoned", .schedulable = false, .gpus = {2, "T4"}});
  const auto check = [&](const Role& role) { return scheduler.CheckFeasible({.roles = {role}}); };
  EXPECT_FALSE(check({.gpu_milli = 1000, .gpu_types = {"t4"}}));
  EXPECT_EQ(check(Gpus(16))->fit.exclusions.at(0).most, 8000);
  EXPECT_EQ(check(Gpus(8, 2))->fit.replicas_fitting, 1);
  EXPECT_THAT(check({.gpu_milli = 1000, .gpu_types = {"a10"}})->known, ElementsAre("A100", "T4"));
  EXPECT_THAT(check({.topology = {.required = "zome"}})->known, ElementsAre("zone", "host"));
}

TEST_F(Explaining, EstimatesFollowTheLine) {
  PutNodes("a");
  Launch(Gpus(8), {.limit = hours(1)});
  std::vector<JobId> line(3000);
  for (JobId& job : line) job = Submit(Gpus(8), {.limit = hours(2)});
  Pass();
  for (const int ahead : {0, 1, 50}) {
    EXPECT_EQ(Why(line[ahead]).place, ahead + 1);
    EXPECT_EQ(Why(line[ahead]).estimate, now + hours(1 + (2 * ahead)));
  }
  const Explanation last = Why(line.back());
  EXPECT_EQ(std::pair(last.place, last.waiting), (std::pair<int64_t, int64_t>(3000, 3000)));
  EXPECT_NEAR(ToSeconds(*last.estimate - now) / 3600, 6000, 10);
}

TEST_F(Explaining, HistoryMakesEstimatesButOnlyLimitsMakePromises) {
  PutNodes("a");
  const JobId first = Launch(Gpus(8));
  const JobId second = Submit(Gpus(8));
  Pass();
  EXPECT_FALSE(Why(second).estimate);
  now += minutes(20);
  Finish(first);
  const JobId third = Submit(Gpus(8));
  Pass();
  EXPECT_NEAR(ToSeconds(Why(third).estimate.value() - now), 1200, 1);
  EXPECT_FALSE(Why(third).starts_by);
}

TEST_F(Explaining, ADryRunSaysWhereOrWhyAndChangesNothing) {
  PutNodes("a");
  const JobId cheap = Launch(Gpus(6), {.preemptible = true});
  EXPECT_THAT(scheduler.Try({.roles = {Gpus(2)}}, now).replicas,
              ElementsAre(Placement{"a", {6, 7}}));
  const DryRun blocked = scheduler.Try({.roles = {Gpus(4)}}, now);
  EXPECT_THAT(blocked.replicas, IsEmpty());
  EXPECT_EQ(blocked.explanation.remedies.priority, 1);
  EXPECT_THAT(scheduler.Try({.priority = 1, .roles = {Gpus(4)}}, now).victims, ElementsAre(cheap));
  EXPECT_EQ(scheduler.Pass(now), Plan());
}

}  // namespace
}  // namespace berth::core
