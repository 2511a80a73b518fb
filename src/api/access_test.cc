#include <gmock/gmock.h>

#include "api/auditor.h"
#include "api/reviews.h"
#include "api/tokens.h"
#include "base/manual_loop.h"
#include "control/rules.h"
#include "control/testing/memory_store.h"
#include "schema/json.h"

namespace berth::api {
namespace {

using control::Principal;
using control::Role;
using std::chrono_literals::operator""s;
using testing::HasSubstr;

template <typename Parsed>
Parsed ParsedFrom(std::string_view json) {
  Parsed message;
  EXPECT_TRUE(schema::FillFromJson(json, message));
  return message;
}

class ApiAccessTest : public testing::Test {
 protected:
  Result<v1::CreateTokenResponse> Create(std::string_view json) {
    Result<v1::CreateTokenResponse> made;
    tokens_.Create({"op", Role::kOperator}, ParsedFrom<v1::CreateTokenRequest>(json),
                   [&made](auto result) { made = std::move(result); });
    loop_.RunReady();
    return made;
  }

  // Tokens that start with "good" are.
  Result<ClusterUser> Review(const std::string& token, const std::string& address = "10.0.0.1") {
    Result<ClusterUser> found;
    reviews_.Find(token, address, [&found](auto result) { found = std::move(result); });
    loop_.RunReady();
    return found;
  }

  ManualLoop loop_;
  control::MemoryStore::Disk disk_;
  control::MemoryStore store_{loop_, disk_};
  control::Journal journal_{loop_, store_, [] {}};
  control::Rules rules_ = control::ToRules(ParsedFrom<v1::Config>(R"({"queues": [{"name": "lab"},
      {"name": "vision", "parent": "lab"}, {"name": "speech"}]})"));
  Tokens tokens_{loop_, journal_, rules_, [](const std::string&) { return Result<>(); }};
  int asked_ = 0;
  Reviews reviews_{
      loop_,
      [this](const std::string& token, const std::string&, const Callback<ClusterUser>& done) {
        ++asked_;
        return loop_.After(0s, [token, done] {
          if (token.starts_with("good")) return done(ClusterUser{token});
          done(Fail(token == "outage" ? ErrorCode::kUnavailable : ErrorCode::kUnauthenticated,
                    "no"));
        });
      }};
};

TEST_F(ApiAccessTest, ATokenExpiresSaysSoForAMonthAndIsThenForgotten) {
  const std::string usual = Create("{}")->secret();
  const std::string lasting = Create(R"({"expires": "never"})")->secret();
  loop_.Advance(std::chrono::days(90) - 1s);
  EXPECT_TRUE(tokens_.Find(usual));
  loop_.Advance(61s);
  EXPECT_THAT(tokens_.Find(usual).error().message, HasSubstr("for op as user expired 1m ago"));
  loop_.Advance(Tokens::kExpiredKept);
  ASSERT_TRUE(Create("{}"));
  EXPECT_THAT(tokens_.Find(usual).error().message, HasSubstr("unknown"));
  EXPECT_TRUE(tokens_.Find(lasting));
  EXPECT_EQ(disk_.settings.size(), 2);
}

TEST_F(ApiAccessTest, OnAFullDiskARevokedTokenFailsAtOnceAndIsListedUntilThatIsStored) {
  const v1::CreateTokenResponse made = Create("{}").value();
  const auto listed = [this] {
    int count = -1;
    tokens_.List({}, {}, [&count](const auto& all) { count = all->tokens_size(); });
    return count;
  };
  store_.SetFull(true);
  v1::RevokeTokenRequest request;
  request.set_id(made.token().id());
  tokens_.Revoke({}, request, [](const auto&) {});
  loop_.RunReady();
  EXPECT_FALSE(tokens_.Find(made.secret()));
  EXPECT_EQ(listed(), 1);
  store_.SetFull(false);
  loop_.Advance(1s);
  EXPECT_EQ(listed(), 0);
}

TEST_F(ApiAccessTest, ABadRequestForATokenNamesItsField) {
  tokens_.Configure(ParsedFrom<v1::AccessConfig>(R"({"maxTokenLifetime": "1h"})"));
  const v1::Token token = Create("{}")->token();
  EXPECT_EQ(token.expire_time().seconds() - token.create_time().seconds(), 3600);
  for (const char* lifetime : {"never", "2h", "0s", "soon"}) {
    EXPECT_EQ(Create(fmt::format(R"({{"expires": "{}"}})", lifetime)).error().field, "expires");
  }
  EXPECT_THAT(Create(R"({"queues": "visoin"})").error().message, HasSubstr("did you mean vision?"));
  EXPECT_EQ(Create(R"({"maxUses": 1})").error().field, "maxUses");
  EXPECT_EQ(Create(R"({"pool": "p", "queues": "lab"})").error().field, "pool");
}

TEST_F(ApiAccessTest, AJoinTokensUsesOutlastARestart) {
  const Principal joiner{.token = Create(R"({"pool": "p", "maxUses": 2})")->token().id()};
  ASSERT_TRUE(tokens_.Spend(joiner, "a"));
  loop_.RunReady();
  Tokens restarted(loop_, journal_, rules_, nullptr);
  ASSERT_TRUE(restarted.Restore(disk_.settings));
  EXPECT_TRUE(restarted.Spend(joiner, "b"));
  EXPECT_THAT(restarted.Spend(joiner, "c").error().message, HasSubstr("used up"));
}

TEST_F(ApiAccessTest, GrantsAddUpAndAParentCoversItsChildren) {
  Rights rights(rules_);
  rights.Configure(ParsedFrom<v1::AccessConfig>(R"({"grants": [
      {"role": "viewer", "groups": "staff"},
      {"role": "operator", "queues": "lab", "accounts": "ada"},
      {"role": "user", "queues": "speech,vision", "accounts": "ada", "serviceAccounts": "ci/*"}]})"));
  Principal ada;
  ASSERT_TRUE(rights.Give(Account{"ada", 1, {"staff"}}, ada));
  EXPECT_TRUE(ada.HasIn("vision", Role::kOperator) && ada.HasIn("speech", Role::kUser) &&
              ada.SeesAll());
  EXPECT_FALSE(ada.HasIn("speech", Role::kOperator) || ada.HasIn("default", Role::kUser) ||
               ada.HasOnServer(Role::kUser));
  Principal other;
  EXPECT_FALSE(rights.Give(Account{"bo", 2, {"ada"}}, other));
  EXPECT_FALSE(rights.Give(ClusterUser{"ada", {"staff"}}, other));
  EXPECT_FALSE(rights.Give(ClusterUser{"system:serviceaccount:ci2:run"}, other));
  ASSERT_TRUE(rights.Give(ClusterUser{"system:serviceaccount:ci:run"}, other));
  EXPECT_THAT(*other.QueuesWith(Role::kViewer), testing::ElementsAre("speech", "vision"));
}

TEST_F(ApiAccessTest, AReviewIsRememberedBrieflyAndAnOutageNotAtAll) {
  for (int i = 0; i < 5; ++i) reviews_.Find("good", "", [](const auto&) {});
  EXPECT_TRUE(Review("good") && Review("good"));
  EXPECT_FALSE(Review("bad") || Review("bad"));
  EXPECT_EQ(asked_, 2);
  EXPECT_FALSE(Review("outage") || Review("outage"));
  loop_.Advance(Reviews::kTrusted);
  EXPECT_TRUE(Review("good"));
  reviews_.Configure(ParsedFrom<v1::AccessConfig>(R"({"audience": "other"})"));
  EXPECT_TRUE(Review("good"));
  EXPECT_EQ(asked_, 6);
}

TEST_F(ApiAccessTest, AFloodOfBadTokensReachesTheClusterOnlyInPartAndShutsOutNoKnownOne) {
  for (int i = 0; i < 1000; ++i) ASSERT_TRUE(Review(fmt::format("good{}", i)));
  loop_.Advance(Reviews::kTrusted);
  asked_ = 0;
  for (int i = 0; i < 1000; ++i) ASSERT_FALSE(Review(fmt::format("bad{}", i)));
  EXPECT_EQ(asked_, 20);
  EXPECT_TRUE(Review("good-new", "10.0.0.2"));
  for (int i = 0; i < 1000; ++i) ASSERT_FALSE(Review(fmt::format("worse{}", i), std::to_string(i)));
  EXPECT_EQ(asked_, 101);
  EXPECT_EQ(Review("good-newer").error().code, ErrorCode::kExhausted);
  EXPECT_TRUE(Review("good7"));
}

TEST_F(ApiAccessTest, EachUserHasARateAndANumberOfStreams) {
  Throttle throttle(loop_);
  throttle.Configure(
      ParsedFrom<v1::LimitsConfig>(R"({"requestsPerSecond": 100, "streamsPerUser": 1})"));
  const auto admitted = [&throttle](const char* user) {
    int count = 0;
    while (throttle.Admit(user)) ++count;
    return count;
  };
  EXPECT_EQ(admitted("ada"), 100);
  EXPECT_EQ(admitted("bo"), 100);
  loop_.Advance(std::chrono::milliseconds(500));
  EXPECT_EQ(admitted("ada"), 50);
  loop_.Advance(3600s);
  EXPECT_EQ(admitted("ada"), 100);

  Result<Subscription> stream = throttle.OpenStream("ada");
  EXPECT_FALSE(throttle.OpenStream("ada"));
  EXPECT_TRUE(throttle.OpenStream("bo"));
  stream->reset();
  EXPECT_TRUE(throttle.OpenStream("ada"));
}

TEST_F(ApiAccessTest, AFloodOfRefusalsIsCountedAndCrowdsOutNobody) {
  Auditor auditor(loop_, journal_, [](const auto& deed, const auto& write) { write(deed); });
  const Error error{ErrorCode::kUnauthenticated, "no"};
  for (int i = 0; i < 5000; ++i)
    auditor.Record({.address = std::to_string(i)}, "GetJob", nullptr, &error);
  auditor.Record({.name = "ada"}, "GetJob", nullptr, &error);
  loop_.Advance(Auditor::kWindow);
  uint64_t accounted = 0;
  bool has_ada = false;
  for (const control::AuditRow& row : disk_.audit) {
    v1::AuditEntry entry;
    ASSERT_TRUE(entry.ParseFromString(row.entry));
    accounted += std::max<uint64_t>(entry.count(), 1);
    has_ada = has_ada || entry.user() == "ada";
  }
  EXPECT_EQ(accounted, 5001);
  EXPECT_TRUE(has_ada);
  EXPECT_LE(disk_.audit.size(), 2 * Auditor::kMostOfAll);
}

}  // namespace
}  // namespace berth::api
