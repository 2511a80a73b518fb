#include "core/testing/scene.h"

namespace berth::core {
namespace {

using Limits = Scene;
using Lending = Scene;

TEST_F(Limits, WorkOverALimitWaitsAndReservesNothing) {
  Configure({.queues = {{.name = "lab", .limit = GpuQuota(6)}, {.name = "main", .parent = "lab"}}});
  PutNodes("a");
  const JobId first = Launch(Gpus(4), {.queue = "lab", .limit = hours(2)});
  const JobId over = Submit(Gpus(4));
  Launch(Gpus(4), {.queue = "other"});
  const Obstacle obstacle = Why(over).obstacle;
  EXPECT_EQ(obstacle.cause, Cause::kQueueLimit);
  EXPECT_EQ(std::tie(obstacle.quota.queue, obstacle.quota.allowed, obstacle.quota.used),
            std::tuple("lab", 6000, 4000));
  EXPECT_EQ(Why(over).estimate, now + hours(2));
  EXPECT_THAT(Finish(first), ElementsAre(over));
}

TEST_F(Limits, CountPodsAndEachUserApart) {
  Configure(
      {.queues = {
           {.name = "main", .limit = {.resources = {{"pods", 3}}}, .user_limit = GpuQuota(2)}}});
  PutNodes("a");
  Launch(Gpus(1, 2), {.user = "x"});
  EXPECT_EQ(CauseOf(Submit(Gpus(1), {.user = "x"})), Cause::kUserLimit);
  Launch(Gpus(1), {.user = "y"});
  EXPECT_EQ(Why(Submit(Cpus(1), {.user = "z"})).obstacle.quota.resource, "pods");
}

TEST_F(Limits, ATypeAtItsLimitGivesWayToTheNext) {
  Configure({.queues = {{.name = "main", .limit = {.gpu_types = {{"h100", 4000}}}}}});
  PutNodes("a");
  scheduler.PutNode(GpuNode("b", 4, {}, "A100"));
  const Role role{.gpu_milli = 4000, .gpu_types = {"h100", "a100"}};
  EXPECT_THAT(NodesOf(Launch(role)), ElementsAre("a"));
  EXPECT_THAT(NodesOf(Launch(role)), ElementsAre("b"));
  EXPECT_EQ(Why(Submit(role)).obstacle.quota.gpu_type, "h100");
  EXPECT_EQ(scheduler.CheckFeasible({.queue = "main", .roles = {Gpus(8)}})->cause,
            Cause::kQueueLimit);
}

TEST_F(Limits, ARoleLeavesTheQuotaOfATypeThatItsNodesLackToTheOthers) {
  Configure({.queues = {{.name = "main", .limit = {.gpu_types = {{"h100", 4000}}}}}});
  scheduler.PutNode(GpuNode("a", 8, {{"for", "training"}}));
  scheduler.PutNode(GpuNode("b", 8, {{"for", "serving"}}, "A100"));
  const Role server{.gpu_milli = 1000, .node_selector = {{"for", "serving"}}};
  const Role trainer{.gpu_milli = 4000, .node_selector = {{"for", "training"}}};
  EXPECT_THAT(NodesOf(Launch(server, {.roles = {trainer}})), ElementsAre("b", "a"));
}

TEST_F(Limits, SmallJobsDoNotKeepAnAgedOneFromItsQuota) {
  Configure({.queues = {{.name = "main", .limit = GpuQuota(4)}}});
  PutNodes("a");
  const JobId small = Launch(Gpus(1));
  const JobId big = Submit(Gpus(4));
  now += Policy().ageing;
  Submit(Gpus(1));
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_THAT(Finish(small), ElementsAre(big));
}

TEST_F(Limits, AReloadAppliesToJobsThatAreThere) {
  PutNodes("a");
  Launch(Gpus(2));
  const JobId waiting = Submit(Gpus(2));
  Configure({.queues = {{.name = "main", .limit = GpuQuota(3)}}});
  EXPECT_THAT(Pass(), IsEmpty());
  Configure({.queues = {{.name = "main", .limit = GpuQuota(4)}}});
  EXPECT_THAT(Pass(), ElementsAre(waiting));
}

TEST(Policies, ThatContradictThemselvesAreRefusedWithTheField) {
  const auto blamed = [](const Policy& policy) {
    return Scheduler::Validate(policy).error().field;
  };
  EXPECT_EQ(blamed({.queues = {{"a"}, {"a"}}}), "queues[1].name");
  EXPECT_EQ(blamed({.queues = {{"a", "b"}, {"b", "c"}}}), "queues[1].parent");
  EXPECT_EQ(blamed({.queues = {{"a", "b"}, {"b", "a"}}}), "queues[0].parent");
  EXPECT_EQ(blamed({.queues = {{"a", "", -1}}}), "queues[0].weight");
  EXPECT_EQ(blamed({.queues = {{"a", "", 1, GpuQuota(2), GpuQuota(1)}}}), "queues[0].guarantee");
  EXPECT_EQ(blamed({.topology = {{"host", "x"}}}), "topology[0].name");
}

TEST_F(Lending, AnIdleGuaranteeGoesOnlyToPreemptibleWorkAndComesBack) {
  Configure({.queues = {{.name = "owner", .guarantee = GpuQuota(6)}}});
  PutNodes("a");
  Launch(Gpus(2));
  const JobId firm = Submit(Gpus(1));
  const JobId borrower = Launch(Gpus(6), {.priority = 100, .preemptible = true});
  EXPECT_EQ(CauseOf(firm), Cause::kGuaranteed);
  const JobId owner = Submit(Gpus(1), {.queue = "owner"});
  Pass();
  EXPECT_THAT(plan.evictions, ElementsAre(Eviction{borrower, EvictionCause::kReclaim, owner}));
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(owner));
}

TEST_F(Lending, PriorityNeverEvictsWorkWithinAnotherQueuesGuarantee) {
  Configure({.queues = {{.name = "owner", .guarantee = GpuQuota(4)}}});
  PutNodes("a");
  Launch(Gpus(4), {.queue = "owner", .preemptible = true});
  now += hours(1);
  const JobId beyond = Launch(Gpus(4), {.queue = "owner", .preemptible = true});
  Submit(Gpus(8), {.priority = 100, .preemptible = true});
  Pass();
  EXPECT_THAT(Victims(), IsEmpty());
  Submit(Gpus(4), {.priority = 101});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(beyond));
}

TEST_F(Lending, ABorrowerIsSafeOnceAnEvictionHasMadeRoomForItInTheGuarantee) {
  Configure({.queues = {{.name = "owner", .guarantee = GpuQuota(8)}}});
  PutNodes("ab");
  const JobId sheltered = LaunchOn("a", Gpus(8), {.queue = "owner", .preemptible = true});
  now += hours(1);
  LaunchOn("b", Gpus(7), {.queue = "owner", .preemptible = true});
  Submit(Gpus(8), {.priority = 2, .preemptible = true, .excluded_nodes = {"b"}});
  Submit(Gpus(8), {.priority = 1, .preemptible = true});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(sheltered));
}

TEST_F(Lending, AReservationOfItsOwnQueueDoesNotExposeGuaranteedWork) {
  Configure({.queues = {{.name = "owner", .guarantee = GpuQuota(4)}}});
  PutNodes("a");
  scheduler.PutNode(GpuNode("b", 8, {}, "A100"));
  LaunchOn("a", Gpus(4), {.queue = "owner", .preemptible = true});
  LaunchOn("b", Gpus(8), {.limit = hours(1)});
  Submit({.gpu_milli = 4000, .gpu_types = {"a100"}}, {.queue = "owner", .priority = 9});
  Submit({.gpu_milli = 8000, .gpu_types = {"h100"}}, {.priority = 5, .preemptible = true});
  Pass();
  EXPECT_THAT(Victims(), IsEmpty());
}

TEST_F(Lending, AWholeNodeComesBackFromScatteredBorrowers) {
  Configure({.queues = {{.name = "main", .guarantee = GpuQuota(8)},
                        {.name = "owner", .guarantee = GpuQuota(8)}}});
  PutNodes("ab");
  for (int i = 0; i < 16; ++i) {
    LaunchOn(i % 2 == 0 ? "a" : "b", Gpus(1), {.preemptible = true});
    now += minutes(1);
  }
  const JobId owner = Submit(Gpus(8), {.queue = "owner"});
  Pass();
  EXPECT_EQ(Victims().size(), 8);
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(owner));
  EXPECT_THAT(Victims(), IsEmpty());
}

TEST_F(Lending, AParentsGuaranteeServesItsChildren) {
  Configure(
      {.queues = {{.name = "lab", .guarantee = GpuQuota(8)}, {"one", "lab"}, {"two", "lab"}}});
  PutNodes("a");
  Launch(Gpus(4), {.queue = "one", .preemptible = true});
  const JobId outsider = Launch(Gpus(4), {.preemptible = true});
  const JobId child = Submit(Gpus(4), {.queue = "two"});
  Submit(Gpus(4), {.queue = "two"});
  Pass();
  EXPECT_THAT(plan.evictions, ElementsAre(Eviction{outsider, EvictionCause::kReclaim, child}));
}

TEST_F(Lending, AGuaranteeOfOneTypeReclaimsOnlyThatType) {
  Configure({.queues = {{.name = "owner", .guarantee = {.gpu_types = {{"h100", 8000}}}}}});
  PutNodes("a");
  scheduler.PutNode(GpuNode("b", 8, {}, "A100"));
  const JobId on_h100 = LaunchOn("a", Gpus(8), {.priority = 5, .preemptible = true});
  LaunchOn("b", Gpus(8), {.preemptible = true});
  Submit(Gpus(8), {.queue = "owner"});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(on_h100));
}

}  // namespace
}  // namespace berth::core
