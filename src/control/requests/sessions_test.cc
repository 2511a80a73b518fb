#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

using internal::Command;
using testing::HasSubstr;

class SessionsTest : public ServiceTest {
 protected:
  SessionPtr Open(JobId id, const std::string& more) {
    return service_->OpenSession(caller_, FromJson<v1::SessionRequest>(About(id, more)));
  }
  Answer<std::vector<v1::SessionOutput>> Read(const SessionPtr& session) {
    return Next(StreamPtr<v1::SessionOutput>(session));
  }
};

TEST_F(SessionsTest, OnlyTheOwnerGetsIntoARunningReplica) {
  const JobId id = Submit(R"("replicas": 2)");
  Started(id, 0);
  const auto refusal = [&](const std::string& more) {
    return Read(Open(id, more))->value().error().message;
  };
  EXPECT_THAT(refusal(R"(, "rank": 1, "port": 80)"), HasSubstr("not started"));
  EXPECT_THAT(refusal(R"(, "rank": 2, "port": 80)"), HasSubstr("no rank 2"));
  EXPECT_THAT(refusal(R"(, "attach": {})"), HasSubstr("stdin or tty"));
  EXPECT_THAT(refusal(R"(, "exec": {})"), HasSubstr("give a program"));
  caller_.name = "bob";
  EXPECT_THAT(refusal(R"(, "port": 80)"), HasSubstr("is ada's"));
  EXPECT_TRUE(Sent(Command::kSession).empty());
}

TEST_F(SessionsTest, ASessionGoesAtThePaceOfTheSlowerSide) {
  const JobId id = Submit();
  Started(id);
  SessionPtr session = Open(id, R"(, "port": 80)");
  v1::SessionInput input;
  input.set_data(std::string(200'000, 'x'));
  int accepted = 0;
  for (int i = 0; i < 2; ++i) session->Write(input, [&accepted] { ++accepted; });
  EXPECT_EQ(accepted, 1);
  Report("session { id: 1 taken: 200000 }");
  EXPECT_EQ(accepted, 2);

  Report(R"(session { id: 1 output { out: "abc" } })");
  EXPECT_EQ(Read(session)->value()->at(0).out(), "abc");
  EXPECT_FALSE(Sent(Command::kSession).back().session().has_taken());
  EXPECT_FALSE(*Read(session));
  EXPECT_EQ(Sent(Command::kSession).back().session().taken(), 3);
  session.reset();
  EXPECT_TRUE(Sent(Command::kSession).back().session().close());
}

TEST_F(SessionsTest, AJobIsReadyOnceEveryPortAccepts) {
  const JobId id = Submit(R"("replicas": 2, "port": 0)");
  const auto wait =
      service_->WaitJob(caller_, FromJson<v1::WaitJobRequest>(About(id, R"(, "ready": true)")));
  const auto answer = Next(wait);
  for (const int replica : {0, 1}) {
    const std::string which = fmt::format("key {{ job: {} }} replica: {}", id, replica);
    Report(fmt::format(R"(started {{ {} address: "h" port: 500{} }})", which, replica));
    EXPECT_FALSE(*answer);
    Report(fmt::format("ready {{ {} }}", which));
  }
  EXPECT_EQ(answer->value()->at(0).ranks(1).port(), 5001);
}

TEST_F(SessionsTest, AReplicaThatEndedWithoutListeningIsNotReady) {
  const JobId id = Submit(
      R"("roles": [{"name": "a", "command": ["a"], "port": 0}, {"name": "b", "command": ["b"]}])");
  for (const int replica : {0, 1}) Started(id, replica);
  Ended(id, 0);
  EXPECT_FALSE(Job(id).ready());
}

TEST_F(SessionsTest, AJobTakesOnlyItsOwnersWholeUpload) {
  const std::string id(64, 'a');
  const auto put = [&](const std::string& more) {
    return Call(&Service::PutUpload, fmt::format(R"({{"id": "{}", {}}})", id, more));
  };
  const std::string job = fmt::format(R"("upload": "{}")", id);
  EXPECT_EQ(put(R"("size": 999999999999)").error().field, "size");
  EXPECT_EQ(put(R"("size": 2, "data": "YWJj")").error().field, "data");
  EXPECT_EQ(put(R"("size": 6, "data": "YWJj")")->received(), 3);
  EXPECT_FALSE(TrySubmit(job));
  EXPECT_EQ(put(R"("size": 6, "offset": 3, "data": "ZGVm")")->received(), 6);
  Submit(job);
  EXPECT_EQ(LastStart().upload().size(), 6);
  Report("upload_wanted { upload {" + LastStart().upload().DebugString() + "} offset: 3 }");
  EXPECT_EQ(Sent(Command::kUploadPart).at(0).upload_part().data(), "def");
  caller_.name = "bob";
  EXPECT_EQ(TrySubmit(job).error().field, "upload");
}

}  // namespace
}  // namespace berth::control
