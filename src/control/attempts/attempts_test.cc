#include "control/testing/service_fixture.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

using namespace std::chrono_literals;
using internal::Command;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr const char* kStopped = "cause: STOPPED signal: 15";

std::string At(Time time) {
  return fmt::format(" time_micros: {}", time.time_since_epoch().count());
}

using AttemptsTest = ServiceTest;

TEST_F(AttemptsTest, AGangGoesThroughEachState) {
  const JobId id = Submit(kWholeCluster);
  Started(id, 0);
  EXPECT_EQ(State(id), v1::Job::starting);
  Started(id, 1);
  Ended(id, 0);
  EXPECT_EQ(State(id), v1::Job::running);
  EXPECT_THAT(Sent(Command::kForget), IsEmpty());
  Ended(id, 1);

  const v1::Job job = Job(id);
  std::vector<v1::Job::State> states;
  for (const v1::Transition& transition : job.history()) states.push_back(transition.state());
  EXPECT_THAT(states, ElementsAre(v1::Job::queued, v1::Job::starting, v1::Job::running,
                                  v1::Job::succeeded));
  EXPECT_TRUE(job.has_exit_code() && job.exit_code() == 0);
  EXPECT_THAT(Sent(Command::kForget), SizeIs(1));
}

TEST_F(AttemptsTest, NothingIsAcknowledgedOrBegunBeforeItIsDurable) {
  store_->SetStalled(true);
  const auto answer = Ask(&Service::SubmitJob, Submission(""));
  EXPECT_FALSE(*answer);
  EXPECT_THAT(Sent(Command::kStart), IsEmpty());
  store_->SetStalled(false);
  loop_->RunReady();
  EXPECT_TRUE(*answer);
  EXPECT_THAT(Sent(Command::kStart), SizeIs(1));

  store_->SetStalled(true);
  Output(1, 0, "words");
  Ended(1);
  EXPECT_THAT(Sent(Command::kOutputSaved), IsEmpty());
  EXPECT_THAT(Sent(Command::kForget), IsEmpty());
  EXPECT_EQ(State(1), v1::Job::starting);
}

TEST_F(AttemptsTest, OneFailureStopsTheGangAndIsNamed) {
  const JobId id = Submit(kWholeCluster);
  Output(id, 1, "10%\\r99%\\nboom\\n");
  Ended(id, 1, "exit_code: 3");
  EXPECT_THAT(Sent(Command::kStop), SizeIs(1));
  EXPECT_EQ(State(id), v1::Job::stopping);
  Ended(id, 0, "exit_code: 1");

  const v1::Job job = Job(id);
  EXPECT_EQ(job.state(), v1::Job::failed);
  EXPECT_EQ(job.exit_code(), 3);
  EXPECT_EQ(job.message(), "rank 1 on " + job.failure().replica().node() + " exited with code 3");
  EXPECT_THAT(job.failure().last_lines(), ElementsAre("99%", "boom"));
}

TEST_F(AttemptsTest, EachKindOfEndHasItsExitCodeAndReason) {
  ASSERT_TRUE(Configure(R"({"healing": {"restarts": 0}})"));
  const std::tuple<const char*, int, const char*> cases[] = {
      {"signal: 11", 139, "exited"},
      {"cause: OUT_OF_MEMORY signal: 9", 137, "out_of_memory"},
      {"cause: START_FAILED exit_code: 127", 127, "start_failed"},
      {"cause: START_FAILED", 125, "start_failed"},
      {"cause: LOST exit_code: 0", 125, "lost"},
      {"cause: TIME_LIMIT exit_code: 0", 124, "time_limit"},
  };
  for (const auto& [fields, exit_code, reason] : cases) {
    const JobId id = Submit(R"("time": "1h")");
    Ended(id, 0, fields);
    const v1::Job job = Job(id);
    EXPECT_EQ(std::tuple(job.state(), job.exit_code(), job.reason()),
              std::tuple(v1::Job::failed, exit_code, reason))
        << fields;
  }
}

TEST_F(AttemptsTest, RoomIsHeldUntilTheBackendFreesIt) {
  const JobId first = Submit(std::string(kWholeCluster) + R"(, "time": "1h")");
  const JobId second = Submit(kWholeCluster);
  loop_->Advance(1h - 1s);
  EXPECT_THAT(Sent(Command::kStop), IsEmpty());
  loop_->Advance(1s);
  EXPECT_THAT(Sent(Command::kStop), SizeIs(1));
  Ended(first, 0, kStopped);
  EXPECT_EQ(State(second), v1::Job::queued);
  Ended(first, 1, kStopped);
  EXPECT_EQ(Job(first).exit_code(), 124);
  EXPECT_EQ(State(second), v1::Job::starting);
}

TEST_F(AttemptsTest, RepeatedEventsChangeNothing) {
  const JobId id = Submit(kWholeCluster);
  for (int i = 0; i < 2; ++i) Started(id, 0);
  EXPECT_EQ(State(id), v1::Job::starting);
  Ended(id, 0);
  Ended(id, 0, "exit_code: 1");
  Ended(id, 7, "exit_code: 1");
  Ended(id, 1);
  Ended(id, 1, "exit_code: 1");
  EXPECT_EQ(State(id), v1::Job::succeeded);
}

TEST_F(AttemptsTest, ARestartResumesFromWhatIsDurable) {
  const JobId running = Submit(kWholeCluster);
  const JobId waiting = Submit(kWholeCluster);
  Started(running, 0);
  Output(running, 0, "kept");
  store_->SetStalled(true);
  Output(running, 0, "not yet written");
  Restart();

  ASSERT_THAT(Sent(Command::kStart), SizeIs(1));
  const internal::Start start = Sent(Command::kStart)[0].start();
  EXPECT_TRUE(start.resumed());
  EXPECT_EQ(start.replicas(0).state(), v1::Replica::running);
  EXPECT_EQ(start.replicas(0).output_cursor(), "after kept");
  EXPECT_EQ(start.replicas(1).state(), v1::Replica::starting);
  EXPECT_EQ(backend_.commands.back().kind_case(), Command::kSweep);
  Ended(running, 0);
  Ended(running, 1);
  EXPECT_EQ(State(waiting), v1::Job::starting);
  EXPECT_EQ(Submit(), waiting + 1);
}

TEST_F(AttemptsTest, ARestartGoesOnStopping) {
  const JobId id = Submit();
  ASSERT_TRUE(Call(&Service::CancelJob, R"({"id": 1})"));
  Restart();
  EXPECT_TRUE(Sent(Command::kStart).at(0).start().stopping());
  EXPECT_THAT(Sent(Command::kStop), SizeIs(1));
  Ended(id, 0, kStopped);
  EXPECT_EQ(State(id), v1::Job::cancelled);
  EXPECT_EQ(Job(id).exit_code(), 130);
}

TEST_F(AttemptsTest, WhatHappenedWhileTheServerWasDownKeepsItsMeaning) {
  const JobId succeeded = Submit(R"("time": "1h")");
  const JobId failed = Submit(R"("time": "1h", "replicas": 2)");
  const Time start = loop_->Now();
  service_.reset();
  loop_ = std::make_unique<ManualLoop>(start + 5h);
  Restart();

  Ended(succeeded, 0, "exit_code: 0" + At(start + 10min));
  EXPECT_EQ(State(succeeded), v1::Job::succeeded);
  EXPECT_EQ(schema::FromTimestamp(Job(succeeded).end_time()), start + 10min);
  Ended(failed, 0, "exit_code: 1" + At(start + 21min));
  Ended(failed, 1, "exit_code: 7" + At(start + 20min));
  EXPECT_EQ(Job(failed).exit_code(), 7);
}

TEST_F(AttemptsTest, AWithdrawnJobIsPlannedAgainAtItsAdmittedSize) {
  const JobId id = Submit(R"("cpu": 1)");
  Report(R"(withdrawn { key { job: 1 } message: "a sidecar was added" pause_micros: 5000000
                        admitted { resources { key: "cpu" value: 1500 } } })");
  EXPECT_THAT(Why(id).message(), HasSubstr("a sidecar was added"));
  loop_->Advance(5s);
  const internal::Start again = Sent(Command::kStart).at(1).start();
  EXPECT_EQ(again.key().attempt(), 0);
  EXPECT_EQ(again.roles(0).request().resources().at("cpu"), 1000);
  EXPECT_EQ(again.roles(0).planned().resources().at("cpu"), 1500);
}

TEST_F(AttemptsTest, AJobCancelledWhileWithdrawnStaysCancelled) {
  for (const bool cancel_first : {true, false}) {
    const JobId id = Submit();
    const std::string request = fmt::format(R"({{"id": {}}})", id);
    ASSERT_TRUE(!cancel_first || Call(&Service::CancelJob, request));
    Report(fmt::format("withdrawn {{ key {{ job: {} }} pause_micros: 1000000 }}", id));
    ASSERT_TRUE(Call(&Service::CancelJob, request));
    loop_->Advance(1min);
    EXPECT_EQ(State(id), v1::Job::cancelled);
  }
  EXPECT_THAT(Sent(Command::kStart), SizeIs(2));
}

TEST_F(AttemptsTest, AFullDiskRefusesNewWorkAndLosesNone) {
  const JobId id = Submit();
  store_->SetFull(true);
  Ended(id);
  EXPECT_THAT(service_->Problem(), HasSubstr("disk is full"));
  EXPECT_EQ(TrySubmit("").error().code, ErrorCode::kUnavailable);
  store_->SetFull(false);
  loop_->Advance(1s);
  EXPECT_EQ(State(id), v1::Job::succeeded);
  EXPECT_EQ(State(Submit()), v1::Job::starting);
}

TEST_F(AttemptsTest, NothingStartsWhileTheBackendIsUnwell) {
  Report(R"(health { problem: "the view is stale" })");
  const JobId id = Submit();
  EXPECT_EQ(Job(id).reason(), "scheduling_paused");
  EXPECT_THAT(Why(id).message(), HasSubstr("the view is stale"));
  Report("health {}");
  EXPECT_EQ(State(id), v1::Job::starting);
}

}  // namespace
}  // namespace berth::control
