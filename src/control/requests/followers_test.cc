#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class FollowersTest : public ServiceTest {
 protected:
  StreamPtr<v1::LogChunk> Logs(std::string_view json) {
    return service_->ReadLogs(caller_, FromJson<v1::ReadLogsRequest>(json));
  }

  StreamPtr<v1::Event> Events(std::string_view json) {
    return service_->WatchEvents(caller_, FromJson<v1::WatchEventsRequest>(json));
  }

  static std::string Text(const Answer<std::vector<v1::LogChunk>>& answer) {
    std::string text;
    for (const v1::LogChunk& chunk : answer->value().value()) text += chunk.data();
    return text;
  }
};

TEST_F(FollowersTest, LogsAreFollowedToTheJobsEnd) {
  const JobId id = Submit(R"("replicas": 2)");
  const auto stream = Logs(R"({"id": 1, "follow": true, "rank": 1})");
  const auto first = Next(stream);
  Output(id, 0, "other");
  EXPECT_FALSE(*first);
  Output(id, 1, "one");
  EXPECT_EQ(Text(first), "one");
  Output(id, 1, "two");
  Ended(id, 0);
  Ended(id, 1);
  EXPECT_EQ(Text(Next(stream)), "two");
  EXPECT_THAT(Next(stream)->value().value(), IsEmpty());
}

TEST_F(FollowersTest, LogsNotFollowedEndAtWhatWasThere) {
  const JobId id = Submit();
  Output(id, 0, "a");
  Output(id, 0, "b");
  const auto stream = Logs(R"({"id": 1, "after": 1})");
  EXPECT_EQ(Text(Next(stream)), "b");
  Output(id, 0, "c");
  EXPECT_THAT(Next(stream)->value().value(), IsEmpty());
}

TEST_F(FollowersTest, BadLogRequestsAreNamed) {
  Submit(R"("replicas": 2)");
  EXPECT_EQ(Next(Logs(R"({"id": 2})"))->value().error().code, ErrorCode::kNotFound);
  EXPECT_EQ(Next(Logs(R"({"id": 1, "rank": 2})"))->value().error().field, "rank");
  EXPECT_EQ(Next(Logs(R"({"id": 1, "role": "x"})"))->value().error().field, "role");
  EXPECT_EQ(Next(Logs(R"({"id": 1, "attempt": 1})"))->value().error().field, "attempt");
}

TEST_F(FollowersTest, OthersSeeNeitherOutputNorEnvironment) {
  const JobId id = Submit(R"("env": {"SECRET": "s"})");
  Output(id, 0, "private");
  Ended(id, 0, "exit_code: 1");
  caller_ = {"bo", Role::kUser};
  EXPECT_EQ(Next(Logs(R"({"id": 1})"))->value().error().code, ErrorCode::kDenied);
  EXPECT_THAT(Job(id).failure().last_lines(), IsEmpty());
  EXPECT_THAT(Job(id).spec().roles(0).env(), IsEmpty());
  caller_.role = Role::kOperator;
  EXPECT_THAT(Job(id).failure().last_lines(), SizeIs(1));
  EXPECT_THAT(Job(id).spec().roles(0).env(), SizeIs(1));
}

TEST_F(FollowersTest, AWaitEndsWithTheJobOrAtItsTimeout) {
  const JobId id = Submit();
  const auto patient = service_->WaitJob(caller_, FromJson<v1::WaitJobRequest>(R"({"id": 1})"));
  const auto hasty =
      service_->WaitJob(caller_, FromJson<v1::WaitJobRequest>(R"({"id": 1, "timeout": "5s"})"));
  const auto at_end = Next(patient);
  const auto at_timeout = Next(hasty);
  loop_->Advance(5s);
  EXPECT_EQ(at_timeout->value()->at(0).state(), v1::Job::starting);
  EXPECT_FALSE(*at_end);
  Ended(id);
  EXPECT_EQ(at_end->value()->at(0).state(), v1::Job::succeeded);
}

TEST_F(FollowersTest, ADroppedStreamIsNeverAnswered) {
  const JobId id = Submit();
  const auto answer = Next(Logs(R"({"id": 1, "follow": true})"));
  Output(id, 0, "late");
  EXPECT_FALSE(*answer);
}

TEST_F(FollowersTest, EventsStartNowOrResumeAcrossARestart) {
  Submit();
  auto fresh = Events("{}");
  const auto next = Next(fresh);
  EXPECT_FALSE(*next);
  Started(1);
  ASSERT_THAT(next->value().value(), SizeIs(1));
  const uint64_t seen = next->value()->front().sequence();
  fresh.reset();

  Restart();
  Submit();
  Ended(1);
  const auto resumed = Next(Events(fmt::format(R"({{"after": {}, "jobId": 1}})", seen)));
  ASSERT_THAT(resumed->value().value(), SizeIs(1));
  EXPECT_EQ(resumed->value()->front().state(), v1::Job::succeeded);
}

TEST_F(FollowersTest, AGapInEventsIsAnError) {
  Submit();
  Submit();
  disk_.events.erase(disk_.events.begin(), disk_.events.begin() + 2);
  EXPECT_THAT(Next(Events(R"({"after": 1})"))->value().error().message,
              HasSubstr("no longer kept"));
  EXPECT_THAT(Next(Events(R"({"after": 0})"))->value().value(), SizeIs(2));
  EXPECT_EQ(Next(Events(R"({"after": 99})"))->value().error().field, "after");
}

}  // namespace
}  // namespace berth::control
