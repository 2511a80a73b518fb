#include "store/leadership.h"

#include <csignal>
#include <future>

#include "store/fence.h"
#include "store/testing/store_fixture.h"

namespace berth::store {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr Duration kLongTerm = std::chrono::hours(1);
constexpr Duration kLapsedTerm = std::chrono::seconds(-1);

class LeadershipTest : public StoreFixture {
 protected:
  // Tries again as a server does, since a busy machine can outlast a lease's patience.
  template <typename Call>
  auto Persist(Call call) const {
    Leadership leadership(location_);
    auto result = call(leadership);
    for (int tries = 1; !result && tries < 10; ++tries) result = call(leadership);
    return Must(std::move(result));
  }

  Lease Acquire(const std::string& holder, Duration term = kLongTerm) const {
    return Persist([&](Leadership& mine) { return mine.Acquire(holder, "at " + holder, term); });
  }
  bool Renew(int64_t epoch) const {
    return Persist([&](Leadership& mine) { return mine.Renew(epoch, "moved", kLongTerm); });
  }
  void Release(int64_t epoch) const {
    Persist([&](Leadership& mine) { return mine.Release(epoch); });
  }
  Lease Read() const {
    return Persist([](Leadership& mine) { return mine.Read(); });
  }
};
BERTH_ON_BOTH_DATABASES(LeadershipTest);

TEST_P(LeadershipTest, OneHoldsTheLeaseUntilItIsReleased) {
  EXPECT_EQ(Read().epoch, 0);
  EXPECT_EQ(Acquire("a").epoch, 1);
  EXPECT_EQ(Acquire("a").epoch, 1);
  const Lease seen = Acquire("b");
  EXPECT_EQ(std::tie(seen.epoch, seen.holder, seen.addresses), std::tuple(1, "a", "at a"));
  EXPECT_GT(seen.remaining, kLongTerm / 2);
  EXPECT_TRUE(Renew(1));
  EXPECT_EQ(Read().addresses, "moved");

  Release(1);
  EXPECT_FALSE(Renew(1));
  EXPECT_EQ(Acquire("b").epoch, 2);
  Release(1);
  EXPECT_GT(Read().remaining, Duration::zero());
}

TEST_P(LeadershipTest, ALapsedLeaseCanBeRenewedUntilItIsTaken) {
  Acquire("a", kLapsedTerm);
  EXPECT_EQ(Acquire("b", kLapsedTerm).holder, "b");
  EXPECT_FALSE(Renew(1));
  EXPECT_TRUE(Renew(2));
  EXPECT_EQ(Acquire("a").holder, "b");
}

TEST_P(LeadershipTest, OfManyThatStartOnAnEmptyDatabaseOneLeads) {
  std::vector<std::future<Lease>> leases;
  for (const char* holder : {"a", "b", "c", "d"}) {
    leases.push_back(std::async(std::launch::async, [this, holder] { return Acquire(holder); }));
  }
  for (auto& future : leases) {
    const Lease lease = future.get();
    EXPECT_EQ(lease.epoch, 1);
    EXPECT_EQ(lease.holder, Read().holder);
  }
}

TEST_P(LeadershipTest, ADeposedLeaderWritesNothingOfAnyKind) {
  int deposed = 0;
  Open({Acquire("a", kLapsedTerm).epoch, [&] { ++deposed; }});
  Must(Commit({.jobs = {{.id = 1, .definition = "d", .ended = Day(1)}}}));
  Acquire("b");
  EXPECT_THAT(Refusal(Commit({.settings = {{"x", "y"}}})), HasSubstr("taken over"));
  EXPECT_THAT(Refusal(Put({.owner = "ada", .id = "u", .size = 1})), HasSubstr("taken over"));
  EXPECT_THAT(Refusal(ExpireOnce({Day(9), Day(9)})), HasSubstr("taken over"));
  EXPECT_EQ(deposed, 1);
  EXPECT_THAT(Ids({}), ElementsAre(1));
  EXPECT_THAT(Must(store_->Load()).settings, ElementsAre());
  EXPECT_EQ(Must(Connect()->Integer("SELECT count(*) FROM uploads")), 0);
}

class PostgresTest : public LeadershipTest {};
INSTANTIATE_TEST_SUITE_P(Only, PostgresTest, testing::Values(Kind::kPostgres));

TEST_P(PostgresTest, ALeaderFrozenInATransactionHoldsUpNobody) {
  const int64_t epoch = Acquire("a", kLapsedTerm).epoch;
  const auto frozen = Connect();
  EXPECT_FALSE(TransactInEpoch(*frozen, epoch, [&]() -> Result<> {
    Must(frozen->Integer("INSERT INTO settings VALUES ('x', 'x', 'old') RETURNING 1"));
    Open({Acquire("b").epoch});
    Must(Commit({.settings = {{"x", "new"}}}));
    return {};
  }));
  EXPECT_EQ(Must(store_->Load()).settings.at("x"), "new");
}

TEST_P(PostgresTest, ALongWriteDoesNotHoldUpTheLease) {
  const int64_t epoch = Acquire("a").epoch;
  const auto writer = Connect();
  Must(TransactInEpoch(*writer, epoch, [&]() -> Result<> {
    Must(writer->Integer("SELECT 1"));
    EXPECT_TRUE(Renew(epoch));
    EXPECT_EQ(Acquire("b").holder, "a");
    return {};
  }));
}

TEST_P(PostgresTest, CarriesOnAfterARestart) {
  Open();
  Must(Commit({.logs = {Log(1, 0, "a")}}));
  EXPECT_EQ(Logs({.job = 1}), "a");
  RestartPostgres();
  Must(Commit({.logs = {Log(2, 0, "b")}}));
  EXPECT_EQ(Logs({.job = 1}), "ab");
}

TEST_P(PostgresTest, GivesUpOnASilentConnectionAndMakesAnother) {
  const auto database = MakeDatabase(location_, Patience::kForLease);
  const auto backend = [&] {
    return Persist([&](Leadership&) { return database->Integer("SELECT pg_backend_pid()"); });
  };
  const auto silent = static_cast<pid_t>(backend());
  ASSERT_EQ(kill(silent, SIGSTOP), 0);
  EXPECT_THAT(Refusal(database->Integer("SELECT 1")), HasSubstr("has not answered"));
  kill(silent, SIGCONT);
  EXPECT_NE(backend(), silent);
}

TEST_P(PostgresTest, WaitsForTheDiskWhateverTheDatabasesDefault) {
  Must(Connect()->Run("ALTER ROLE berth SET synchronous_commit = off"));
  EXPECT_EQ(Must(Connect()->Integer("SELECT current_setting('synchronous_commit') = 'on'")), 1);
}

TEST_P(PostgresTest, NamesTheDatabaseButNeverThePassword) {
  std::string url = location_.secret_url();
  url.insert(url.find("sesame"), "wrong-");
  const std::string refusal = Refusal(OpenStore(loop_, Must(Location::OfUrl(url))));
  EXPECT_THAT(refusal, HasSubstr("password authentication failed"));
  EXPECT_THAT(refusal, HasSubstr(location_.name()));
  EXPECT_THAT(refusal, testing::Not(HasSubstr("sesame")));
}

TEST(LocationTest, ShowsNoPieceOfAPassword) {
  EXPECT_EQ(Must(Location::OfUrl("postgres://ada:sesame@db:5/x?sslmode=require")).name(),
            "postgresql://ada@db:5/x");
  EXPECT_EQ(Must(Location::OfUrl("postgresql://db/x?password=sesame")).name(), "postgresql://db/x");
  for (const char* url :
       {"postgresql://ada:a@sesame@db/x", "postgresql://ada:sesame/a@db/x",
        "postgresql://ada:1/sesame@db/x", "postgresql://ada:sesame%zz@db/x",
        "postgresql://ada:sesame/x", "postgresql://db/x?sesame", "host=db password=sesame"}) {
    const std::string refusal = Refusal(Location::OfUrl(url));
    EXPECT_THAT(refusal, HasSubstr("URL")) << url;
    EXPECT_THAT(refusal, testing::Not(HasSubstr("sesame")));
  }
}

}  // namespace
}  // namespace berth::store
