#include "daemon/candidate.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <deque>
#include <filesystem>

namespace berth::daemon {
namespace {

class CandidateTest : public testing::Test {
 protected:
  CandidateTest() { EXPECT_NE(mkdtemp(folder.data()), nullptr); }
  ~CandidateTest() override { std::filesystem::remove_all(folder); }

  store::Leadership& Connect() {
    return connections.emplace_back(store::Location::OfFile(folder + "/berth.db"));
  }

  Candidate Stand(const std::string& seat, const std::string& backend = "none") {
    v1::Leader self;
    self.set_host(seat);
    self.set_backend(backend);
    return {Connect(), seat, self, std::chrono::hours(1)};
  }

  std::string folder = testing::TempDir() + "candidate-XXXXXX";
  std::deque<store::Leadership> connections;
};

TEST_F(CandidateTest, TheSecondStandsByAndKnowsTheFirst) {
  const Mandate mandate = Stand("a").Try().value().value();
  Candidate second = Stand("b");
  EXPECT_FALSE(second.Try().value());
  EXPECT_EQ(second.leader().value().host(), "a");
  EXPECT_EQ(second.leader().value().epoch(), mandate.epoch);
}

TEST_F(CandidateTest, ADeadProcessOfTheSameSeatIsNotWaitedFor) {
  const Mandate first = Stand("a").Try().value().value();
  EXPECT_FALSE(Stand("a2").Try().value());
  EXPECT_GT(Stand("a").Try().value().value().epoch, first.epoch);
}

TEST_F(CandidateTest, ALeaseThatEndsEarlyIsTakenOnlyFromALeaderThatResigned) {
  const Mandate mandate = Stand("a").Try().value().value();
  Candidate second = Stand("b");
  ASSERT_FALSE(second.Try().value());
  store::Leadership& database = Connect();
  // So it looks when the database's clock jumps.
  ASSERT_TRUE(database.Renew(mandate.epoch, database.Read().value().addresses, {}).value());
  ASSERT_EQ(database.Read().value().remaining, Duration::zero());
  EXPECT_FALSE(second.Try().value());
  ASSERT_TRUE(database.Renew(mandate.epoch, "", {}).value());
  EXPECT_TRUE(second.Try().value());
}

TEST_F(CandidateTest, TheLocalBackendHasNoStandbyAndOthersMustMatch) {
  ASSERT_TRUE(Stand("a", "local").Try().value());
  for (const char* backend : {"local", "none"}) {
    EXPECT_THAT(Stand("b", backend).Try().error().message, testing::HasSubstr("has no standby"));
  }
  ASSERT_TRUE(Stand("a", "kubernetes").Try().value());
  EXPECT_THAT(Stand("b").Try().error().message, testing::HasSubstr("--backend kubernetes"));
}

}  // namespace
}  // namespace berth::daemon
