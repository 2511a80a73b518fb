// What a job that has failed needs: other nodes, and its place back.

#include "core/saved_reservation.h"
#include "core/testing/scene.h"

namespace berth::core {
namespace {

using NamedNodes = Scene;

TEST_F(NamedNodes, AJobWaitsRatherThanRunOnAnExcludedOne) {
  PutNodes("abc");
  const JobId busy = LaunchOn("b", Gpus(8));
  const JobId job = Submit(Gpus(8), {.excluded_nodes = {"a", "c", "gone"}});
  EXPECT_THAT(Pass(), IsEmpty());
  const Exclusion most = Why(job).obstacle.fit.exclusions.at(0);
  EXPECT_EQ(most.rule, NodeRule::kExcluded);
  EXPECT_EQ(most.nodes, 2);
  Launch(Gpus(8, 2));
  EXPECT_THAT(Finish(busy), ElementsAre(job));
  EXPECT_THAT(NodesOf(job), ElementsAre("b"));
}

TEST_F(NamedNodes, ExcludingAllIsInfeasibleAndAvoidingAllIsNot) {
  PutNodes("a");
  EXPECT_TRUE(scheduler.CheckFeasible({.roles = {Gpus(1)}, .excluded_nodes = {"a"}}));
  EXPECT_FALSE(scheduler.CheckFeasible({.roles = {Gpus(1)}, .avoided_nodes = {"a"}}));
}

TEST_F(NamedNodes, AnAvoidedOneIsUsedOnlyIfTheJobFitsNowhereElse) {
  PutNodes("abc");
  LaunchOn("a", Gpus(1));
  const Request retry{.avoided_nodes = {"a"}};
  EXPECT_THAT(NodesOf(Launch(Gpus(2), retry)), ElementsAre(testing::Ne("a")));
  EXPECT_THAT(NodesOf(Launch(Gpus(6, 2), retry)), UnorderedElementsAre("b", "c"));
  EXPECT_THAT(NodesOf(Launch(Gpus(4), retry)), ElementsAre("a"));
}

class NewScheduler : public Scene {
 protected:
  // As after a restart of the server. Jobs that have placements run, and the others wait.
  void Replace(const Policy& policy, const std::string& nodes, Time started) {
    const std::vector<SavedReservation> saved = scheduler.ExportReservations();
    scheduler = Scheduler();
    Configure(policy);
    scheduler.ImportReservations(saved);
    for (const auto& [id, request] : requests) {
      std::vector<AdoptedReplica> replicas;
      for (const Placement& placement : placements[id]) replicas.push_back({placement});
      replicas.empty() ? scheduler.Enqueue(request)
                       : scheduler.Adopt(request, replicas, started, now);
    }
    PutNodes(nodes);
    Pass();
  }
};

TEST_F(NewScheduler, LeavesARestartedJobAndAnotherTheirOwnPlaces) {
  PutNodes("ab");
  Launch(Gpus(8), {.limit = hours(1), .excluded_nodes = {"b"}});
  Launch(Gpus(8), {.limit = hours(2)});
  const JobId restarted = Submit(Gpus(8), {.excluded_nodes = {"b"}, .restarted = true});
  const JobId other = Submit(Gpus(8), {.queue = "other"});
  Pass();
  const std::vector<SavedReservation> saved = scheduler.ExportReservations();
  Replace({}, "ab", now);
  EXPECT_EQ(Why(restarted).starts_by, now + hours(1));
  EXPECT_EQ(Why(other).starts_by, now + hours(2));
  EXPECT_TRUE(scheduler.ExportReservations() == saved);
}

TEST_F(NewScheduler, LetsALapseGoOn) {
  PutNodes("a");
  const Time started = now;
  Launch(Gpus(4));
  Submit(Gpus(8));
  Pass();
  now += Policy().reservation_patience;
  Pass();
  Replace({}, "a", started);
  Launch(Gpus(4));
}

class Restarting : public Scene, public testing::WithParamInterface<Order> {
 protected:
  void SetUp() override { Configure({.order = GetParam(), .ageing = hours(1)}); }

  std::vector<JobId> Restart(JobId job) {
    scheduler.Finish(job, RunEnd::kCutShort, now);
    requests[job].restarted = true;
    scheduler.Enqueue(requests[job]);
    return Pass();
  }
};

TEST_P(Restarting, TakesBackItsRoomFromOlderJobsAndLighterUsers) {
  PutNodes("a");
  Submit(Gpus(8), {.user = "light"});
  Submit(Gpus(8), {.queue = "idle"});
  now += hours(2);
  const JobId job = LaunchOn("a", Gpus(8), {.user = "heavy"});
  Pass();
  now += hours(2);
  EXPECT_THAT(Restart(job), ElementsAre(job));
}

TEST_P(Restarting, TakesBackRoomThatAPromiseDoesNotNeed) {
  PutNodes("ab");
  LaunchOn("a", Gpus(8), {.limit = hours(5)});
  const JobId job = LaunchOn("b", Gpus(8), {.limit = hours(9)});
  const JobId next = Submit(Gpus(8), {.queue = "other"});
  now += hours(2);
  Pass();
  EXPECT_THAT(Restart(job), ElementsAre(job));
  EXPECT_EQ(Why(next).starts_by, now + hours(3));
}

TEST_P(Restarting, DelaysAPromisedStartOnlyInItsOwnQueue) {
  PutNodes("a");
  const JobId job = Launch(Gpus(8), {.limit = hours(5), .preemptible = true});
  const JobId next = Submit(Gpus(8));
  now += hours(2);
  Pass();
  EXPECT_THAT(Restart(job), ElementsAre(job));
  EXPECT_EQ(Why(next).starts_by, now + hours(5));
  scheduler.Remove(next);
  requests[next].queue = "other";
  scheduler.Enqueue(requests[next]);
  now += hours(2);
  Pass();
  EXPECT_THAT(Restart(job), ElementsAre(next));
}

TEST_P(Restarting, DoesNotKeepQuotaThatAPromiseNeeds) {
  Configure({.order = GetParam(),
             .ageing = hours(1),
             .queues = {{.name = "lab", .limit = GpuQuota(12)},
                        {.name = "main", .parent = "lab"},
                        {.name = "twin", .parent = "lab"}}});
  PutNodes("ab");
  LaunchOn("a", Gpus(8), {.queue = "other", .limit = hours(5)});
  const JobId next = Submit(Gpus(8), {.queue = "twin", .excluded_nodes = {"b"}});
  now += hours(2);
  Pass();
  Submit(Gpus(8), {.restarted = true});
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_EQ(Why(next).starts_by, now + hours(3));
}

TEST_P(Restarting, YieldsToPriority) {
  PutNodes("a");
  const JobId job = Launch(Gpus(8));
  const JobId urgent = Submit(Gpus(8), {.priority = 1});
  EXPECT_THAT(Restart(job), ElementsAre(urgent));
}

TEST_P(Restarting, KeepsToItsQuota) {
  PutNodes("a");
  const JobId job = Launch(Gpus(8));
  Configure({.order = GetParam(), .queues = {{.name = "main", .limit = GpuQuota(4)}}});
  EXPECT_THAT(Restart(job), IsEmpty());
  EXPECT_EQ(CauseOf(job), Cause::kQueueLimit);
}

TEST_P(Restarting, IsFirstInLineIfItsNodeIsLost) {
  PutNodes("ab");
  const JobId other = LaunchOn("a", Gpus(8));
  Submit(Gpus(4));
  const JobId job = LaunchOn("b", Gpus(8));
  now += hours(2);
  Pass();
  scheduler.RemoveNode("b");
  EXPECT_THAT(Restart(job), IsEmpty());
  EXPECT_EQ(Why(job).place, 1);
  EXPECT_THAT(Finish(other), ElementsAre(job));
}

INSTANTIATE_TEST_SUITE_P(Orders, Restarting,
                         testing::Values(Order::kFair, Order::kFcfs, Order::kEasy,
                                         Order::kShortest));

}  // namespace
}  // namespace berth::core
