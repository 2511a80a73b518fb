#include "core/testing/scene.h"

namespace berth::core {
namespace {

using Evicting = Scene;

TEST_F(Evicting, FreeAndFreedRoomFormOnePlanAndAreKeptForIt) {
  PutNodes("ab");
  const JobId cheap = Launch(Gpus(8), {.preemptible = true});
  const JobId gang = Submit(Gpus(8, 2), {.priority = 9});
  Pass();
  const Plan first = plan;
  EXPECT_THAT(plan.evictions, ElementsAre(Eviction{cheap, EvictionCause::kPriority, gang}));
  Submit(Gpus(1), {.priority = 10, .limit = minutes(1), .preemptible = true});
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_THAT(Victims(), IsEmpty());
  EXPECT_EQ(CauseOf(gang), Cause::kEvicting);
  EXPECT_THAT(Why(gang).waits_for, ElementsAre(cheap));
  plan = first;
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(gang));
}

TEST_F(Evicting, NobodyGoesForHalfAGang) {
  PutNodes("ab");
  const JobId cheap = Launch(Gpus(8), {.preemptible = true});
  const JobId peer = Launch(Gpus(8), {.priority = 9, .preemptible = true});
  Submit(Gpus(8, 2), {.priority = 9});
  Pass();
  EXPECT_THAT(Victims(), IsEmpty());
  Finish(peer);
  EXPECT_THAT(Victims(), ElementsAre(cheap));
}

TEST_F(Evicting, TakesLowestPriorityThenLeastWorkAndNoMoreThanItNeeds) {
  PutNodes("abc");
  LaunchOn("a", Gpus(4), {.priority = 1, .preemptible = true});
  now += hours(5);
  const JobId young = LaunchOn("a", Gpus(4), {.priority = 1, .preemptible = true});
  LaunchOn("b", Gpus(7));
  LaunchOn("b", Gpus(1), {.preemptible = true});
  now += hours(1);
  LaunchOn("c", Gpus(8), {.priority = 2, .preemptible = true});
  Submit(Gpus(4), {.priority = 9});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(young));
}

TEST_F(Evicting, OneVictimGangServesSeveralJobs) {
  PutNodes("ab");
  const JobId gang = Launch(Gpus(8, 2), {.preemptible = true});
  Launch({});
  const JobId one = Submit(Gpus(8), {.priority = 9});
  const JobId two = Submit(Gpus(8), {.priority = 9});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(gang));
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(one, two));
}

TEST_F(Evicting, WaitsForAJobThatIsStoppingAnyway) {
  PutNodes("ab");
  const JobId leaving = Launch(Gpus(8));
  Launch(Gpus(8), {.preemptible = true});
  scheduler.MarkStopping(leaving);
  const JobId urgent = Submit(Gpus(8), {.priority = 9});
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_THAT(Victims(), IsEmpty());
  EXPECT_THAT(Finish(leaving), ElementsAre(urgent));
}

TEST_F(Evicting, MakesRoomUnderALimitToo) {
  Configure({.queues = {{.name = "main", .limit = GpuQuota(4)}}});
  PutNodes("a");
  const JobId cheap = Launch(Gpus(4), {.preemptible = true});
  const JobId urgent = Submit(Gpus(4), {.priority = 9});
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_THAT(Victims(), ElementsAre(cheap));
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(urgent));
}

TEST_F(Evicting, PlansAgainWhenTheClaimedNodeIsLost) {
  PutNodes("ab");
  const JobId first = LaunchOn("a", Gpus(8), {.preemptible = true});
  const JobId second = LaunchOn("b", Gpus(8), {.priority = 1, .preemptible = true});
  Submit(Gpus(8), {.priority = 9});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(first));
  scheduler.RemoveNode("a");
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(second));
}

TEST_F(Evicting, AVictimThatWillNotStopDelaysNobodyWhoFitsElsewhere) {
  PutNodes("a");
  Launch(Gpus(8), {.preemptible = true});
  const JobId urgent = Submit(Gpus(8), {.priority = 9});
  Pass();
  PutNodes("b");
  EXPECT_THAT(Pass(), ElementsAre(urgent));
}

TEST_F(Evicting, BorrowersNeverEvictEachOtherWhateverTheirWeights) {
  scheduler.PutNode({.name = "a", .resources = {{"cpu", 8000}}});
  Launch(Cpus(8), {.queue = "one", .preemptible = true});
  Submit(Cpus(8), {.queue = "two", .preemptible = true});
  for (const double weight : {0.0, 1e7}) {
    Configure({.queues = {{"one", "", weight}, {"two", "", weight}}});
    now += hours(100);
    Pass();
    EXPECT_THAT(Victims(), IsEmpty());
  }
}

}  // namespace
}  // namespace berth::core
