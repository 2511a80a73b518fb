#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using internal::Command;
using testing::HasSubstr;

class ArraysTest : public ServiceTest {
 protected:
  v1::Job Task(JobId array, uint32_t index) {
    return Call(&Service::GetJob, About(array, fmt::format(R"(, "index": {})", index))).value();
  }
  void End(JobId array, uint32_t index, const std::string& how = "exit_code: 0") {
    Ended(Task(array, index).id(), 0, how);
  }
  static std::string Some(JobId array, const std::string& indices) {
    return About(array, fmt::format(R"(, "index": "{}")", indices));
  }
};

TEST_F(ArraysTest, AHugeArrayIsOneRecordAndAFewTasks) {
  const JobId id = Submit(R"("array": "0-999999", "gpus": 1)");
  EXPECT_EQ(Job(id).array().running().list(), "0-15");
  EXPECT_LT(disk_.jobs.size(), 40);
  EXPECT_EQ(Call(&Service::ListJobs, "{}")->jobs_size(), 1);
  EXPECT_EQ(Task(id, 999999).reason(), "array_turn");
  EXPECT_THAT(Why(id).message(), HasSubstr("16 running and 999984 waiting. Its next task is 1st"));
  Restart();
  End(id, 3);
  EXPECT_EQ(LastStart().task().index(), 16);
  EXPECT_EQ(LastStart().task().array(), id);

  ASSERT_TRUE(Call(&Service::CancelJob, About(id)));
  for (const Command& stop : Sent(Command::kStop))
    Ended(stop.stop().key().job(), 0, "cause: STOPPED");
  EXPECT_EQ(State(id), v1::Job::cancelled);
  EXPECT_EQ(Job(id).array().cancelled().list(), "0-2,4-999999");
}

TEST_F(ArraysTest, KeepsToItsThrottleThroughCancelsAndRequeues) {
  const JobId id = Submit(R"("array": "1-6%2")");
  const JobId next = Submit(fmt::format(R"("after": "any:{}")", id));
  ASSERT_TRUE(Call(&Service::CancelJob, Some(id, "3,6")));
  End(id, 1, "exit_code: 9");
  EXPECT_EQ(Job(id).array().running().list(), "2,4");
  ASSERT_TRUE(Call(&Service::RequeueJob, Some(id, "1")));
  EXPECT_EQ(Task(id, 1).state(), v1::Job::queued);
  Restart();
  End(id, 2);
  EXPECT_EQ(Job(id).array().running().list(), "1,4");
  EXPECT_EQ(Task(id, 1).attempts_size(), 2);
  End(id, 1);
  End(id, 4, "exit_code: 5");
  EXPECT_EQ(State(next), v1::Job::queued);
  End(id, 5);
  EXPECT_EQ(Job(id).reason(), "tasks_failed");
  EXPECT_EQ(Job(id).exit_code(), 5);
  EXPECT_EQ(State(next), v1::Job::starting);

  ASSERT_TRUE(Call(&Service::RequeueJob, About(id)));
  for (const uint32_t index : {3, 4, 6}) End(id, index);
  EXPECT_EQ(State(id), v1::Job::succeeded);
  ASSERT_TRUE(Call(&Service::RequeueJob, About(Task(id, 5).id())));
  EXPECT_EQ(Job(id).array().running().list(), "5");
  EXPECT_THAT(Call(&Service::CancelJob, Some(id, "6-7")).error().message, HasSubstr("no index 7"));
}

TEST_F(ArraysTest, EachIndexHasItsLogAndTheArrayHasAll) {
  const JobId id = Submit(R"("array": "0-2%2")");
  const auto logs = [&](const std::string& more) {
    return service_->ReadLogs(caller_, FromJson<v1::ReadLogsRequest>(About(id, more)));
  };
  const auto late = logs(R"(, "index": 2, "follow": true)");
  const auto awaited = Next(late);
  Output(Task(id, 1).id(), 0, "one");
  Output(Task(id, 0).id(), 0, "zero");
  End(id, 1, "exit_code: 1");
  EXPECT_FALSE(*awaited);
  Output(Task(id, 2).id(), 0, "two");
  EXPECT_EQ(awaited->value()->at(0).data(), "two");
  EXPECT_EQ(Next(logs(""))->value()->size(), 3);
  EXPECT_THAT(Task(id, 1).failure().last_lines(), testing::ElementsAre("one"));
}

TEST_F(ArraysTest, ARequeueTakesTheTasksThatACancelIsStillStopping) {
  const JobId id = Submit(R"("array": "0-3%2")");
  ASSERT_TRUE(Call(&Service::CancelJob, About(id)));
  ASSERT_TRUE(Call(&Service::RequeueJob, About(id)));
  for (const uint32_t index : {0, 1}) End(id, index, "cause: STOPPED");
  for (const uint32_t index : {0, 1, 2, 3}) End(id, index);
  EXPECT_EQ(State(id), v1::Job::succeeded);
}

TEST_F(ArraysTest, HoldAndUpdateReachTheTasksThatWait) {
  const JobId id = Submit(R"("array": "0-99", "gpus": 8, "retries": 1)");
  ASSERT_TRUE(Call(&Service::HoldJob, About(id)));
  ASSERT_TRUE(Call(&Service::UpdateJob, About(id, R"(, "time": "1h")")));
  End(id, 0, "exit_code: 1");
  EXPECT_EQ(Job(id).array().running().list(), "1");
  ASSERT_TRUE(Call(&Service::ReleaseJob, About(id)));
  EXPECT_EQ(State(id), v1::Job::running);
  End(id, 1);
  EXPECT_NE(LastStart().deadline_micros(), 0);
}

}  // namespace
}  // namespace berth::control
