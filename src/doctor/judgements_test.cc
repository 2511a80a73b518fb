// The findings whose causes a test cannot bring about in a real server.

#include <gmock/gmock.h>

#include "base/version.h"
#include "doctor/server_checks.h"
#include "doctor/storage_checks.h"
#include "schema/json.h"
#include "schema/timestamps.h"

namespace berth::doctor {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

template <typename Message>
Message Parsed(std::string_view json) {
  Message message;
  EXPECT_TRUE(schema::FillFromJson(json, message)) << json;
  return message;
}

// As "STATUS CHECK", each of which must say what to do.
std::vector<std::string> Complaints(const Findings& findings) {
  std::vector<std::string> complaints;
  for (const v1::Finding& each : findings.diagnosis().findings()) {
    if (each.status() == v1::Finding::ok) continue;
    EXPECT_NE(each.fix(), "");
    complaints.push_back(v1::Finding::Status_Name(each.status()) + " " + each.check());
  }
  return complaints;
}

std::vector<std::string> AboutServer(std::string_view json, Duration clock_ahead = {},
                                     Duration proofs_last = std::chrono::days(20)) {
  auto server = Parsed<v1::Server>(json);
  if (server.version().empty()) server.set_version(std::string(kVersion));
  const Time now = WallClock();
  *server.mutable_time() = schema::ToTimestamp(now + clock_ahead);
  *server.mutable_certificate_expiry() = schema::ToTimestamp(now + proofs_last);
  *server.mutable_expire_time() = server.certificate_expiry();
  Findings findings;
  JudgeServer(server, now - 10s, now, findings);
  return Complaints(findings);
}

TEST(JudgementsTest, AServersClockMayDifferByTheTimeItsAnswerTook) {
  EXPECT_THAT(AboutServer("{}", -11s), IsEmpty());
  EXPECT_THAT(AboutServer("{}", 5s), ElementsAre("warning server.clock"));
  EXPECT_THAT(AboutServer("{}", -2min), ElementsAre("failure server.clock"));
}

TEST(JudgementsTest, WarnsBeforeATokenOrACertificateExpires) {
  EXPECT_THAT(AboutServer("{}", 0s, 48h),
              ElementsAre("warning server.access", "warning server.tls"));
  EXPECT_THAT(AboutServer("{}", 0s, -1h),
              ElementsAre("failure server.access", "failure server.tls"));
}

TEST(JudgementsTest, PassesOnAServersProblems) {
  EXPECT_THAT(AboutServer(R"({"version": "0.0.1", "problem": "p", "bridgeProblems": ["b"]})"),
              ElementsAre("warning server", "failure server.scheduling", "failure server.bridges"));
  EXPECT_THAT(AboutServer(R"({"standing": "standby", "problem": "p", "leader": {"host": "h"}})"),
              IsEmpty());
  EXPECT_THAT(AboutServer(R"({"standing": "standby", "problem": "p"})"),
              ElementsAre("failure server.scheduling"));
}

TEST(JudgementsTest, AnAgentOfAnotherVersionIsAWarning) {
  Findings findings;
  JudgeAgents(Parsed<v1::ListAgentsResponse>(
                  R"({"agents": [{"name": "a", "connected": true, "version": "1"},
                                 {"name": "b", "connected": true, "version": "2"}]})"),
              "2", findings);
  EXPECT_THAT(Complaints(findings), ElementsAre("warning server.agents"));
  EXPECT_THAT(findings.diagnosis().findings(0).items(), ElementsAre("a: 1"));
  EXPECT_TRUE(findings.diagnosis().healthy());
}

TEST(JudgementsTest, ANodeThatSomeoneTookOutIsNoFault) {
  Findings findings;
  JudgeNodes(Parsed<v1::ListNodesResponse>(
                 R"({"nodes": [{"name": "a", "state": "ready"}, {"name": "b", "state": "drained"},
                               {"name": "c", "state": "quarantined", "message": "m"}]})"),
             findings);
  EXPECT_THAT(findings.diagnosis().findings(0).items(), ElementsAre("c is quarantined: m"));
}

TEST(JudgementsTest, DiskSpaceCountsInBytesAndAsAShare) {
  const auto about = [](uint64_t free_mebibytes, uint64_t size_gibibytes) {
    Findings findings;
    JudgeDiskSpace("/", free_mebibytes << 20U, size_gibibytes << 30U, findings);
    return Complaints(findings);
  };
  EXPECT_THAT(about(2048, 10), IsEmpty());
  EXPECT_THAT(about(2048, 100), ElementsAre("warning disk"));
  EXPECT_THAT(about(900, 1), ElementsAre("warning disk"));
  EXPECT_THAT(about(99, 1), ElementsAre("failure disk"));
}

}  // namespace
}  // namespace berth::doctor
