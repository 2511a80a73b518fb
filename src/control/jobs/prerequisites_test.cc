#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using internal::Command;
using testing::HasSubstr;

class PrerequisitesTest : public ServiceTest {
 protected:
  JobId After(const std::string& on, JobId id) {
    return Submit(fmt::format(R"("after": "{}:{}")", on, id));
  }
};

TEST_F(PrerequisitesTest, EachKindIsMetOrEndsTheJobWhetherTheOtherEndedBeforeOrAfter) {
  for (const bool ended_first : {false, true}) {
    for (const int code : {0, 1}) {
      const JobId first = Submit();
      if (ended_first) Ended(first, 0, fmt::format("exit_code: {}", code));
      const std::array jobs = {After("success", first), After("failure", first),
                               After("any", first)};
      Restart();
      if (!ended_first) {
        EXPECT_EQ(Job(jobs[0]).reason(), "dependency");
        EXPECT_THAT(Why(jobs[1]).waits_for(), testing::ElementsAre(first));
        Ended(first, 0, fmt::format("exit_code: {}", code));
      }
      EXPECT_EQ(State(jobs.at(code)), v1::Job::starting);
      EXPECT_EQ(Job(jobs.at(1 - code)).reason(), "dependency_never_met");
      EXPECT_EQ(State(jobs[2]), v1::Job::starting);
    }
  }
}

TEST_F(PrerequisitesTest, ARetryIsNoEndAndARequeueMendsAChain) {
  const JobId first = Submit(R"("retries": 1)");
  const JobId second = After("success", first);
  const JobId third = Submit(fmt::format(R"("after": "{},any:{}")", second, first));
  Ended(first, 0, "exit_code: 1");
  EXPECT_EQ(State(second), v1::Job::queued);
  Ended(first, 0, "exit_code: 1");
  EXPECT_THAT(Job(third).message(), HasSubstr("job 2, which was cancelled"));
  for (const JobId id : {first, second, third}) ASSERT_TRUE(Call(&Service::RequeueJob, About(id)));
  Ended(first);
  EXPECT_EQ(State(third), v1::Job::queued);
  Ended(second);
  EXPECT_EQ(State(third), v1::Job::starting);
  for (const JobId id : {first, second}) ASSERT_TRUE(Call(&Service::RequeueJob, About(id)));
  EXPECT_EQ(Job(second).reason(), "dependency");
}

TEST_F(PrerequisitesTest, AJobMayComeAfterOneTaskOfAnArray) {
  const JobId array = Submit(R"("array": "0-3%1")");
  const auto after = [&](const char* on, int index) {
    return TrySubmit(fmt::format(R"("after": "{}:{}_{}")", on, array, index));
  };
  const auto end_task = [&](int index, const char* how) {
    Ended(Call(&Service::GetJob, About(array, fmt::format(R"(, "index": {})", index)))->id(), 0,
          how);
  };
  const JobId on_second = after("success", 1)->job().id();
  const JobId on_third = after("success", 2)->job().id();
  EXPECT_EQ(Job(on_second).message(), "it waits for job 1_1 to succeed");
  EXPECT_THAT(after("any", 4).error().message, HasSubstr("array 1 has no index 4"));
  end_task(0, "exit_code: 1");
  Restart();
  EXPECT_EQ(State(on_second), v1::Job::queued);
  EXPECT_EQ(State(after("failure", 0)->job().id()), v1::Job::starting);
  ASSERT_TRUE(Call(&Service::CancelJob, About(array, R"(, "index": "2")")));
  EXPECT_THAT(Job(on_third).message(), HasSubstr("job 1_2, which was cancelled"));
  end_task(1, "exit_code: 0");
  EXPECT_EQ(State(on_second), v1::Job::starting);
  end_task(3, "exit_code: 0");
  ASSERT_EQ(State(array), v1::Job::failed);
  EXPECT_EQ(State(after("success", 3)->job().id()), v1::Job::starting);
}

TEST_F(PrerequisitesTest, AHeldJobStaysHeldAndAnUnknownJobIsRefused) {
  const JobId first = Submit();
  const JobId second = After("success", first);
  ASSERT_TRUE(Call(&Service::HoldJob, About(second)));
  Ended(first);
  EXPECT_EQ(State(second), v1::Job::held);
  ASSERT_TRUE(Call(&Service::ReleaseJob, About(second)));
  EXPECT_EQ(State(second), v1::Job::starting);
  EXPECT_EQ(TrySubmit(R"("after": "3")").error().field, "after");
}

TEST_F(PrerequisitesTest, NoRoomIsTakenBeforeTheInspectionWhoseDigestLasts) {
  backend_.own_traits.runs_images = true;
  Restart();
  const JobId id = Submit(R"("image": "a:1", "retries": 1)");
  const JobId typo = Submit(R"("image": "a:l", "array": "0-9")");
  EXPECT_EQ(Job(id).reason(), "checking");
  Restart();
  EXPECT_EQ(Sent(Command::kInspect).size(), 2);
  Report(fmt::format(R"(inspected {{ job: {} reason: "image_refused" message: "no a:l" }})", typo));
  EXPECT_EQ(Job(typo).reason(), "image_refused");
  EXPECT_TRUE(Sent(Command::kStart).empty());

  Report(fmt::format(R"(inspected {{ job: {} images: "a@x" warnings: "slow" }})", id));
  Restart();
  Ended(id, 0, "exit_code: 1");
  EXPECT_EQ(LastStart().roles(0).spec().image(), "a@x");
  EXPECT_EQ(Job(id).spec().roles(0).image(), "a@x");
  EXPECT_THAT(Job(id).warnings(), testing::ElementsAre("slow"));
  EXPECT_TRUE(Sent(Command::kInspect).empty());
}

TEST_F(PrerequisitesTest, AQuickerInspectionPassesNoEarlierJobOfItsOwner) {
  backend_.own_traits.runs_images = true;
  Restart();
  const std::string fields = fmt::format(R"("image": "a:1", {})", kWholeCluster);
  const JobId cancelled = Submit(fields);
  const JobId slow = Submit(fields);
  const JobId quick = Submit(fields);
  Report(fmt::format("inspected {{ job: {} }}", quick));
  EXPECT_EQ(Job(quick).reason(), "checking");
  Report(fmt::format("inspected {{ job: {} }}", slow));
  EXPECT_TRUE(Sent(Command::kStart).empty());

  ASSERT_TRUE(Call(&Service::CancelJob, About(cancelled)));
  EXPECT_EQ(State(slow), v1::Job::starting);
  EXPECT_EQ(State(quick), v1::Job::queued);
  EXPECT_NE(Job(quick).reason(), "checking");
}

}  // namespace
}  // namespace berth::control
