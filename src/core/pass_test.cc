#include "core/saved_reservation.h"
#include "core/testing/scene.h"

namespace berth::core {
namespace {

using Ordering = Scene;

TEST_F(Ordering, GoesByPriorityAndThenByAge) {
  PutNodes("a");
  const JobId busy = Launch(Gpus(8));
  const JobId old = Submit(Gpus(8));
  Pass();
  const JobId young = Submit(Gpus(8));
  const JobId urgent = Submit(Gpus(8), {.priority = 1});
  Pass();
  EXPECT_THAT(Finish(busy), ElementsAre(urgent));
  EXPECT_THAT(Finish(urgent), ElementsAre(old));
  EXPECT_THAT(Finish(old), ElementsAre(young));
}

TEST_F(Ordering, AShareOrdersWorkAndDoesNotCapIt) {
  scheduler.PutNode(GpuNode("a", 3));
  const JobId first = Submit(Gpus(2), {.queue = "one"});
  Submit(Gpus(2), {.queue = "two"});
  EXPECT_THAT(Pass(), ElementsAre(first));
}

TEST_F(Ordering, QueuesTakeTurnsByWeightEvenWithinOnePass) {
  Configure({.queues = {{.name = "heavy", .weight = 3}, {.name = "light"}}});
  PutNodes("a");
  for (const char* queue : {"heavy", "light"}) {
    for (int i = 0; i < 8; ++i) Submit(Gpus(1), {.queue = queue, .user = std::to_string(i)});
  }
  Pass();
  const std::vector<QueueView> queues = scheduler.Queues(now + hours(1));
  EXPECT_EQ(queues[0].running, 6);
  EXPECT_EQ(queues[1].running, 2);
  EXPECT_NEAR(queues[0].share, 0.75, 1e-6);
}

TEST_F(Ordering, DecayedUseSurvivesARestart) {
  PutNodes("a");
  const JobId past = Launch(Gpus(8), {.user = "heavy"});
  now += hours(1);
  Finish(past);
  const std::vector<DecayedUse> use = scheduler.ExportUse(now);
  EXPECT_NEAR(use.at(0).seconds, 3600, 3600 * 0.05);

  scheduler = Scheduler();
  scheduler.ImportUse(use, now, now + Policy().half_life);
  now += Policy().half_life;
  EXPECT_NEAR(scheduler.ExportUse(now).at(0).seconds, use[0].seconds / 2, 1e-3);
  PutNodes("a");
  Submit(Gpus(8), {.user = "heavy"});
  const JobId light = Submit(Gpus(8), {.user = "light"});
  EXPECT_THAT(Pass(), ElementsAre(light));
}

TEST_F(Ordering, AnAgedJobGoesBeforeThoseOfLighterUsers) {
  scheduler.ImportUse(std::vector<DecayedUse>{{"main", "heavy", 1e6}}, now, now);
  const JobId aged = Submit(Gpus(8), {.user = "heavy"});
  now += Policy().ageing;
  Submit(Gpus(8), {.user = "light"});
  PutNodes("a");
  EXPECT_THAT(Pass(), ElementsAre(aged));
}

TEST_F(Ordering, ShortestLetsShorterWorkTakeAReservationUntilItsJobHasAged) {
  Configure({.order = Order::kShortest, .ageing = hours(10)});
  PutNodes("a");
  scheduler.RecordRun({.name = "quick", .roles = {Gpus(8)}}, minutes(1));
  scheduler.RecordRun({.name = "slow", .roles = {Gpus(8)}}, hours(9));
  const JobId busy = Launch(Gpus(8));
  const JobId slow = Submit(Gpus(8), {.name = "slow"});
  Pass();
  const JobId quick = Submit(Gpus(8), {.name = "quick"});
  EXPECT_THAT(Finish(busy), ElementsAre(quick));
  now += hours(10);
  Submit(Gpus(8), {.name = "quick"});
  EXPECT_THAT(Finish(quick), ElementsAre(slow));
}

TEST_F(Ordering, UnderFcfsNothingPassesABlockedJob) {
  Configure({.order = Order::kFcfs});
  PutNodes("a");
  Launch(Gpus(4), {.limit = hours(1)});
  const JobId big = Submit(Gpus(8));
  const JobId brief = Submit(Gpus(1), {.limit = minutes(1), .preemptible = true});
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_EQ(CauseOf(brief), Cause::kBehind);
  EXPECT_EQ(Why(brief).obstacle.other_job, big);
}

// Half of the only node is busy for an hour, and a job waits for all of it.
class Reserving : public Scene {
 protected:
  void Block(std::optional<Duration> limit = hours(1)) {
    PutNodes("a");
    first = Launch(Gpus(4), {.limit = limit});
    big = Submit(Gpus(8));
    Pass();
  }

  JobId first = 0;
  JobId big = 0;
};

TEST_F(Reserving, OnlyWorkThatEndsInTimeBackfillsShortestFirst) {
  Block();
  const JobId too_long = Submit(Gpus(1), {.limit = minutes(61)});
  Submit(Gpus(4), {.limit = minutes(60)});
  const JobId shortest = Submit(Gpus(4), {.limit = minutes(10)});
  EXPECT_THAT(Pass(), ElementsAre(shortest));
  EXPECT_EQ(Why(big).starts_by, now + hours(1));
  EXPECT_THAT(Why(big).waits_for, ElementsAre(first));
  now += minutes(10);
  EXPECT_THAT(Finish(shortest), IsEmpty());
  const Explanation why = Why(too_long);
  EXPECT_EQ(why.obstacle.cause, Cause::kReserved);
  EXPECT_EQ(why.obstacle.other_job, big);
  EXPECT_EQ(why.remedies.limit, minutes(50));
  EXPECT_TRUE(why.remedies.preemptible);
  EXPECT_EQ(why.remedies.priority, 1);
}

TEST_F(Reserving, EasyBackfillsInOrderOfArrival) {
  Configure({.order = Order::kEasy});
  Block();
  Submit(Gpus(4), {.limit = hours(2)});
  const JobId earlier = Submit(Gpus(4), {.limit = minutes(60)});
  Submit(Gpus(4), {.limit = minutes(10)});
  EXPECT_THAT(Pass(), ElementsAre(earlier));
}

TEST_F(Reserving, AStreamOfSmallJobsDoesNotStarveABigOne) {
  Block(std::nullopt);
  Submit(Gpus(1));
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_TRUE(Why(big).reserved);
  EXPECT_FALSE(Why(big).starts_by);
  EXPECT_THAT(Finish(first), ElementsAre(big));
}

TEST_F(Reserving, BehindEndlessWorkItLapsesForAWhile) {
  Block(std::nullopt);
  const JobId small = Submit(Gpus(1));
  Pass();
  ASSERT_EQ(plan.next_pass, now + Policy().reservation_patience);
  now = *plan.next_pass;
  EXPECT_THAT(Pass(), ElementsAre(small));
  ASSERT_EQ(plan.next_pass, now + Policy().reservation_lapse);
  now = *plan.next_pass;
  Submit(Gpus(1));
  EXPECT_THAT(Pass(), IsEmpty());
}

TEST_F(Reserving, IsByTheGpuAndNotByTheNode) {
  PutNodes("a");
  Launch(Gpus(6), {.limit = hours(1)});
  Submit(Gpus(7));
  const JobId spare = Submit(Gpus(1));
  Submit(Gpus(1));
  EXPECT_THAT(Pass(), ElementsAre(spare));
}

TEST_F(Reserving, PromisesATimeAndNotAPlace) {
  PutNodes("ab");
  LaunchOn("a", Gpus(8), {.limit = hours(1)});
  const JobId early = LaunchOn("b", Gpus(8), {.limit = hours(5)});
  const JobId job = Submit(Gpus(8));
  Pass();
  EXPECT_EQ(Why(job).starts_by, now + hours(1));
  EXPECT_THAT(Finish(early), ElementsAre(job));
}

TEST_F(Reserving, EachSetOfNodesHasItsOwnFirstJob) {
  Block();
  scheduler.PutNode(GpuNode("b", 4, {}, "T4"));
  const Role t4{.gpu_milli = 2000, .gpu_types = {"t4"}};
  Launch(t4, {.limit = hours(3)});
  const JobId other = Submit({.gpu_milli = 4000, .gpu_types = {"t4"}});
  Submit(t4);
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_EQ(Why(other).starts_by, now + hours(3));
}

TEST_F(Reserving, AnOverrunLetsNothingElseIn) {
  Block();
  now += hours(2);
  Submit(Gpus(1), {.limit = minutes(1)});
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_EQ(Why(big).starts_by, now);
}

TEST_F(Reserving, PreemptibleWorkUsesTheRoomUntilItIsNeeded) {
  Block();
  const JobId guest = Launch(Gpus(4), {.preemptible = true});
  now += minutes(30);
  Pass();
  EXPECT_THAT(Victims(), IsEmpty());
  Finish(first);
  EXPECT_THAT(plan.evictions, ElementsAre(Eviction{guest, EvictionCause::kReservation, big}));
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(big));
}

TEST_F(Reserving, AnExtensionMayNotDelayIt) {
  Block();
  const JobId brief = Launch(Gpus(1), {.limit = minutes(10)});
  EXPECT_EQ(scheduler.SetLimit(brief, minutes(60), now), std::nullopt);
  EXPECT_EQ(scheduler.SetLimit(brief, minutes(61), now), big);
  EXPECT_EQ(scheduler.SetLimit(first, std::nullopt, now), big);
}

TEST_F(Reserving, SurvivesAReloadAndYieldsToPriority) {
  Block();
  Configure({.queues = {{.name = "main", .weight = 2}}});
  Submit(Gpus(2), {.queue = "idle"});
  EXPECT_THAT(Pass(), IsEmpty());
  Launch(Gpus(2), {.priority = 1, .limit = hours(3)});
  EXPECT_EQ(Why(big).starts_by, now + hours(3));
}

TEST_F(Reserving, SurvivesARestartThoughAnotherJobNowStandsFirst) {
  Block();
  const JobId lighter = Submit(Gpus(8), {.user = "light"});
  Pass();
  const std::vector<SavedReservation> reserved = scheduler.ExportReservations();
  scheduler = Scheduler();
  scheduler.ImportReservations(reserved);
  scheduler.Adopt(requests[first], std::vector<AdoptedReplica>{{placements[first][0]}}, now, now);
  for (const JobId job : {big, lighter}) scheduler.Enqueue(requests[job]);
  Pass();
  PutNodes("a");
  scheduler.ImportUse(std::vector<DecayedUse>{{"main", "", 1e6}}, now, now);
  Pass();
  EXPECT_EQ(Why(big).starts_by, now + hours(1));
}

TEST_F(Reserving, APassThatIsDueDoesNotWaitForAClockThatWasSetBack) {
  Block(std::nullopt);
  now -= hours(1);
  Pass();
  EXPECT_EQ(plan.next_pass, now + std::chrono::seconds(1));
}

TEST_F(Reserving, PromisesNothingOnNodesThatAnotherSchedulerFills) {
  scheduler.PutOccupant({.key = "daemon", .node = "a", .endless = true});
  Block();
  EXPECT_TRUE(Why(big).starts_by);
  scheduler.PutOccupant({.key = "web", .node = "a"});
  Pass();
  EXPECT_FALSE(Why(big).starts_by);
  EXPECT_EQ(Why(big).estimate, now + hours(1));
}

TEST_F(Reserving, AJobThatEndlessOccupantsKeepOutBlocksNobody) {
  scheduler.PutOccupant({.key = "server", .node = "a", .gpus = 1, .endless = true});
  Block();
  Launch(Gpus(3));
  EXPECT_TRUE(Why(big).obstacle.permanent);
}

}  // namespace
}  // namespace berth::core
