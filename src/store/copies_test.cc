#include "store/copies.h"

#include <atomic>
#include <filesystem>
#include <set>
#include <thread>

#include "base/files.h"
#include "store/backup.h"
#include "store/inspection.h"
#include "store/leadership.h"
#include "store/testing/store_fixture.h"
#include "store/upgrade.h"

namespace berth::store {
namespace {

using std::filesystem::exists;
using std::filesystem::perms;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr perms kOwnerAlone = perms::owner_read | perms::owner_write;

class CopiesTest : public StoreFixture {
 protected:
  void Fill() {
    Open();
    control::Batch batch{.usage = {{{}, "q", "ada", 1.5, 10}},
                         .settings = {{std::string("a\0b", 3), "\xff"}},
                         .audit = {{.user = "ada"}}};
    for (control::JobId id = 1; id <= 300; ++id) {
      batch.jobs.push_back({id, v1::Job::queued, "ada", "q", "d", "s"});
      batch.logs.push_back(Log(id, 0, std::string(1, '\0')));
    }
    Must(Commit(batch));
  }

  void ExpectFilled() {
    EXPECT_EQ(Ids({.owner = "ada", .limit = 999}).size(), 300);
    EXPECT_EQ(Logs({.job = 1}), std::string(300, '\0'));
    EXPECT_EQ(Usage().at(0).gpu_seconds, 1.5);
    EXPECT_THAT(Audit({.user = "ada", .limit = 9}), ElementsAre(1));
    auto settings = Must(store_->Load()).settings;
    settings.erase(kLineageSetting);
    EXPECT_THAT(settings, ElementsAre(testing::Pair(std::string("a\0b", 3), "\xff")));
  }

  static std::vector<std::string_view> OwnAnd(std::string_view extra) {
    std::vector<std::string_view> migrations(OwnMigrations().begin(), OwnMigrations().end());
    migrations.push_back(extra);
    return migrations;
  }

  const int64_t own_version_ = std::ssize(OwnMigrations());
};
BERTH_ON_BOTH_DATABASES(CopiesTest);

constexpr std::string_view kAddColour =
    "ALTER TABLE jobs ADD COLUMN colour INTEGER NOT NULL DEFAULT 0; UPDATE jobs SET colour = 2";

TEST_P(CopiesTest, ABackupRestoresIntoEitherKind) {
  Fill();
  const std::string backup = NewPath();
  Must(BackUp(location_, backup));
  EXPECT_EQ(std::filesystem::status(backup).permissions(), kOwnerAlone);
  std::set<std::string> lineages;
  for (const Kind kind : {Kind::kSqlite, GetParam()}) {
    location_ = NewDatabase(kind);
    Must(Restore(backup, location_, {}));
    Open();
    ExpectFilled();
    Must(Commit({.logs = {Log(301, 0, "more")}, .audit = {{.user = "bo"}}}));
    EXPECT_THAT(Audit({.limit = 9}), ElementsAre(3, 2, 1));
    lineages.insert(Must(store_->Load()).settings.at(kLineageSetting));
  }
  EXPECT_EQ(lineages.size(), 2);
}

TEST_P(CopiesTest, ABackupHoldsOneInstantOfABusyDatabase) {
  Fill();
  std::atomic<bool> finished = false;
  const std::vector<std::string> backups = {NewPath(), NewPath(), NewPath()};
  const std::jthread backer([&] {
    for (const std::string& backup : backups) EXPECT_EQ(Refusal(BackUp(location_, backup)), "");
    finished = true;
  });
  for (control::JobId id = 301; !finished; ++id) {
    Must(Commit({.jobs = {{id, v1::Job::queued, "bo", "q", "d", "s"}}, .logs = {Log(id, 0, "x")}}));
  }
  for (const std::string& backup : backups) {
    const auto file = MakeDatabase(Location::OfFile(backup), Patience::kUsual);
    EXPECT_EQ(Must(file->Integer("SELECT count(*) FROM job_definitions")),
              Must(file->Integer("SELECT count(*) FROM logs")));
  }
}

TEST_P(CopiesTest, ABackupThatFailsLeavesWhatWasThere) {
  const std::string backup = NewPath();
  Must(ReplaceFile(backup, "yesterday's"));
  EXPECT_FALSE(BackUp(location_, backup));
  EXPECT_EQ(Must(ReadFile(backup)), "yesterday's");
  const std::filesystem::directory_iterator files(std::filesystem::path(backup).parent_path());
  EXPECT_EQ(std::distance(begin(files), end(files)), 1);
}

TEST_P(CopiesTest, RestoreRefusesATargetThatIsNotEmptyOrInUse) {
  Fill();
  const std::string backup = NewPath();
  Must(BackUp(location_, backup));
  EXPECT_THAT(Refusal(Restore(backup, location_, {})), HasSubstr("is not empty"));
  ExpectFilled();

  location_ = NewDatabase(GetParam());
  Open();
  Must(Connect()->Run("UPDATE lease SET epoch = 1, expires = ?", {int64_t{INT64_MAX}}));
  EXPECT_THAT(Refusal(Restore(backup, location_, {})), HasSubstr("a server is using"));
  Must(Connect()->Run("UPDATE lease SET expires = 1"));
  Must(Restore(backup, location_, {}));
  ExpectFilled();
  EXPECT_THAT(Refusal(Commit(control::Batch())), HasSubstr("taken over"));
}

TEST_P(CopiesTest, RestoreRefusesWhatIsNoWholeBackup) {
  Fill();
  // The file then ends within a blob.
  Must(Commit({.logs = {Log(301, 0, std::string(100'000, 'x'))}}));
  const std::string backup = NewPath();
  Must(BackUp(location_, backup));
  const std::string whole = Must(ReadFile(backup));
  location_ = NewDatabase(GetParam());
  for (const std::string& bytes :
       {whole.substr(0, whole.size() - 8192), whole.substr(0, whole.size() - 100), std::string(),
        std::string(4096, 'x')}) {
    Must(ReplaceFile(backup, bytes));
    EXPECT_THAT(Refusal(Restore(backup, location_, {})), HasSubstr(backup));
  }
  EXPECT_EQ(Must(Connect()->SchemaVersion()), 0);
}

TEST_P(CopiesTest, AMovedFileSaysWhereItWentAndStillServesAsABackup) {
  const Location target = std::exchange(location_, NewDatabase(Kind::kSqlite));
  Fill();
  store_.reset();
  const Location source = std::exchange(location_, target);
  Must(Move(source.name(), target, {}));
  Open();
  ExpectFilled();
  const std::string moved = "was moved to " + target.name();
  EXPECT_THAT(Refusal(OpenStore(loop_, source)), HasSubstr(moved));
  EXPECT_THAT(Refusal(BackUp(source, NewPath())), HasSubstr(moved));
  EXPECT_THAT(Refusal(Move(source.name(), NewDatabase(GetParam()), {})), HasSubstr(moved));

  location_ = NewDatabase(Kind::kSqlite);
  Must(Restore(source.name(), location_, {}));
  Open();
  ExpectFilled();
}

TEST_P(CopiesTest, MigratesOnceAndKeepsACopyOfAFile) {
  Fill();
  store_.reset();
  Must(Upgrade(*Connect(), 0, OwnAnd(kAddColour)));
  Must(Upgrade(*Connect(), 0, OwnAnd(kAddColour)));
  EXPECT_EQ(Must(Connect()->SchemaVersion()), own_version_ + 1);
  EXPECT_EQ(Must(Connect()->Integer("SELECT count(*) FROM jobs WHERE colour = 2")), 300);
  if (on_postgres()) return;

  location_ = Location::OfFile(fmt::format("{}.v{}", location_.name(), own_version_));
  EXPECT_EQ(std::filesystem::status(location_.name()).permissions(), kOwnerAlone);
  Open();
  ExpectFilled();
}

TEST_P(CopiesTest, AMigrationThatFailsChangesNothing) {
  Fill();
  EXPECT_FALSE(Upgrade(*Connect(), 0, OwnAnd("DELETE FROM jobs; DELETE FROM nowhere")));
  EXPECT_THAT(Refusal(Upgrade(*Connect(), 7, OwnAnd(kAddColour))), HasSubstr("taken over"));
  Open();
  ExpectFilled();
}

TEST_P(CopiesTest, AnOlderBackupIsRestoredAsItIsAndThenMigrated) {
  Fill();
  const Location backup = NewDatabase(Kind::kSqlite);
  Must(BackUp(location_, backup.name()));
  location_ = NewDatabase(GetParam());
  Must(CopyFromFile(
      *MakeDatabase(backup, Patience::kUsual), *Connect(), [] { return Result<>(); },
      OwnAnd(kAddColour)));
  Must(Upgrade(*Connect(), 0, OwnAnd(kAddColour)));
  EXPECT_EQ(Must(Connect()->Integer("SELECT count(*) FROM jobs WHERE colour = 2")), 300);
}

TEST_P(CopiesTest, EveryWayInRefusesANewerDatabaseUntouched) {
  Fill();
  store_.reset();
  const std::string backup = NewPath();
  Must(BackUp(location_, backup));
  Must(Upgrade(*Connect(), 0, OwnAnd(kAddColour)));
  const auto contents = [&] {
    const std::string copy = on_postgres() ? NewPath() : location_.name();
    if (on_postgres()) Must(CopyToFile(*Connect(), copy, OwnAnd(kAddColour)));
    return Must(ReadFile(copy));
  };
  const std::string before = contents();
  const auto newer = HasSubstr(fmt::format("has schema version {}", own_version_ + 1));
  EXPECT_THAT(Refusal(OpenStore(loop_, location_)), newer);
  EXPECT_THAT(Refusal(Leadership(location_).Acquire("a", "", std::chrono::hours(1))),
              testing::AnyOf(newer, HasSubstr("timeout"), HasSubstr("has not answered")));
  EXPECT_THAT(Refusal(BackUp(location_, NewPath())), newer);
  EXPECT_THAT(Refusal(Restore(backup, location_, {})), newer);
  EXPECT_THAT(Must(Inspect(location_)).problems, testing::Contains(newer));
  EXPECT_TRUE(contents() == before);
  EXPECT_EQ(Must(Connect()->Integer("SELECT epoch FROM lease")), 0);
}

class SqliteTest : public CopiesTest {};
INSTANTIATE_TEST_SUITE_P(Only, SqliteTest, testing::Values(Kind::kSqlite));

TEST_P(SqliteTest, IsNotMigratedUnlessACopyCanBeKept) {
  Fill();
  std::filesystem::create_directory(fmt::format("{}.v{}", location_.name(), own_version_));
  EXPECT_THAT(Refusal(Upgrade(*Connect(), 0, OwnAnd(kAddColour))), HasSubstr("is not migrated"));
  EXPECT_EQ(Must(Connect()->SchemaVersion()), own_version_);
}

TEST_P(SqliteTest, NamesAFileThatIsNoDatabase) {
  Must(ReplaceFile(location_.name(), std::string(4096, 'x')));
  EXPECT_THAT(Refusal(OpenStore(loop_, location_)), HasSubstr(location_.name()));
}

TEST_P(SqliteTest, IsMadeOnlyByAServerAndForItsOwnerAlone) {
  EXPECT_EQ(Inspect(location_).error().code, ErrorCode::kNotFound);
  EXPECT_FALSE(exists(location_.name()));
  Fill();
  for (const char* suffix : {"", "-wal"}) {
    EXPECT_EQ(std::filesystem::status(location_.name() + suffix).permissions(), kOwnerAlone);
  }
}

}  // namespace
}  // namespace berth::store
