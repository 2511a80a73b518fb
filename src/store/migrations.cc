#include "store/migrations.h"

#include <array>

namespace berth::store {
namespace {

// One that has been released never changes. None alters `lease` or `fence`, which a server uses
// before it migrates, and no column may be NULL, which a copy would not keep.
constexpr auto kMigrations = std::to_array<std::string_view>({
    // Definitions stand apart, so that a change of state does not rewrite them. Times are in
    // microseconds, with 0 for none, and output outside an array has the index -1.
    //
    // Each index for listing jobs adds its own number to `id`. A statement that orders by the same
    // sum can use no other index, whatever the planner's statistics say.
    R"sql(
CREATE TABLE job_definitions (id INTEGER PRIMARY KEY, definition BLOB NOT NULL);
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY,
  state INTEGER NOT NULL,
  owner TEXT NOT NULL,
  queue TEXT NOT NULL,
  status BLOB NOT NULL,
  array_id INTEGER NOT NULL,
  array_index INTEGER NOT NULL,
  upload TEXT NOT NULL,
  ended INTEGER NOT NULL,
  output_expired INTEGER NOT NULL);
CREATE INDEX jobs_by_state ON jobs (state, array_id, (id + 0));
CREATE INDEX jobs_by_owner ON jobs (owner, state, (id + 1)) WHERE array_id = 0;
CREATE INDEX jobs_by_queue ON jobs (queue, state, (id + 2)) WHERE array_id = 0;
CREATE INDEX jobs_by_both ON jobs (owner, queue, state, (id + 3)) WHERE array_id = 0;
CREATE INDEX jobs_by_index ON jobs (array_id, array_index) WHERE array_id > 0;
CREATE INDEX jobs_by_upload ON jobs (upload) WHERE upload != '' AND array_id = 0;
CREATE INDEX jobs_by_end ON jobs (output_expired, ended) WHERE ended > 0 AND array_id = 0;
CREATE TABLE logs (
  job INTEGER NOT NULL,
  sequence INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  role TEXT NOT NULL,
  rank INTEGER NOT NULL,
  stream INTEGER NOT NULL,
  data BLOB NOT NULL,
  array_index INTEGER NOT NULL,
  PRIMARY KEY (job, sequence));
CREATE INDEX logs_by_index ON logs (job, array_index, sequence) WHERE array_index >= 0;
CREATE TABLE events (sequence INTEGER PRIMARY KEY, event BLOB NOT NULL);
CREATE TABLE usage (
  day INTEGER NOT NULL,
  queue TEXT NOT NULL,
  owner TEXT NOT NULL,
  gpu_seconds REAL NOT NULL,
  cpu_seconds REAL NOT NULL,
  PRIMARY KEY (day, queue, owner)) WITHOUT ROWID;
CREATE TABLE submissions (
  owner TEXT NOT NULL,
  key BLOB NOT NULL,
  record BLOB NOT NULL,
  job INTEGER NOT NULL,
  PRIMARY KEY (owner, key)) WITHOUT ROWID;
CREATE INDEX submissions_by_job ON submissions (job);
CREATE TABLE uploads (
  owner TEXT NOT NULL,
  id TEXT NOT NULL,
  size INTEGER NOT NULL,
  received INTEGER NOT NULL,
  touched INTEGER NOT NULL,
  PRIMARY KEY (owner, id)) WITHOUT ROWID;
CREATE TABLE upload_parts (
  owner TEXT NOT NULL,
  id TEXT NOT NULL,
  start INTEGER NOT NULL,
  data BLOB NOT NULL,
  PRIMARY KEY (owner, id, start));
CREATE TABLE audit (
  sequence INTEGER PRIMARY KEY,
  happened INTEGER NOT NULL,
  caller TEXT NOT NULL,
  method TEXT NOT NULL,
  outcome TEXT NOT NULL,
  queue TEXT NOT NULL,
  job INTEGER NOT NULL,
  last_job INTEGER NOT NULL,
  entry BLOB NOT NULL);
CREATE TABLE removed (highest_job INTEGER NOT NULL, highest_audit INTEGER NOT NULL);
INSERT INTO removed VALUES (0, 0);
CREATE TABLE settings (name TEXT PRIMARY KEY, exact_name BLOB NOT NULL, value BLOB NOT NULL);
CREATE TABLE lease (
  epoch INTEGER NOT NULL,
  holder BLOB NOT NULL,
  addresses BLOB NOT NULL,
  expires INTEGER NOT NULL);
INSERT INTO lease VALUES (0, '', '', 0);
CREATE TABLE fence (
  epoch INTEGER NOT NULL,
  writer INTEGER NOT NULL CHECK (writer = epoch),
  last_commit INTEGER NOT NULL);
INSERT INTO fence VALUES (0, 0, 0);
)sql",
});

}  // namespace

Migrations OwnMigrations() { return kMigrations; }

Result<int64_t> KnownVersion(Database& database, Migrations migrations) {
  BERTH_ASSIGN(const int64_t version, database.SchemaVersion());
  if (version >= 0 && version <= std::ssize(migrations)) return version;
  return Fail(ErrorCode::kRefused,
              "{} has schema version {}, and this Berth knows only up to {}: run the newer Berth "
              "that wrote it",
              database.name(), version, migrations.size());
}

Result<> Migrate(Database& database, Migrations migrations) {
  BERTH_TRY(database.LockSchema());
  BERTH_ASSIGN(const int64_t version, KnownVersion(database, migrations));
  if (version == std::ssize(migrations)) return {};
  for (const std::string_view script : migrations.subspan(version)) {
    BERTH_TRY(database.Define(script));
  }
  return database.SetSchemaVersion(std::ssize(migrations));
}

Result<> MakeTablesIfMissing(Database& database) {
  BERTH_ASSIGN(int64_t version, KnownVersion(database));
  if (version > 0) return {};
  BERTH_TRY(database.LockSchema());
  BERTH_ASSIGN(version, KnownVersion(database));
  return version > 0 ? Result<>() : Migrate(database, OwnMigrations());
}

}  // namespace berth::store
