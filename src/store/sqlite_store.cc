#include "store/sqlite_store.h"

#include <utility>

#include "base/worker.h"
#include "store/expiry.h"
#include "store/migrations.h"
#include "store/statements.h"
#include "store/uploads.h"

namespace berth::store {
namespace {

using control::JobRow;

// A connection and the thread that uses it.
struct Lane {
  Database database;
  Worker worker;
};

// Reads have a lane of their own, so they never wait for the disk to sync.
class SqliteStore final : public control::Store {
 public:
  SqliteStore(Loop& loop, Database for_writes, Database for_reads)
      : loop_(loop), writer_{std::move(for_writes)}, reader_{std::move(for_reads)} {}

  Result<control::StoredState> Load() override { return SelectState(reader_.database); }

  Result<> ScanJobs(const control::JobQuery& query,
                    const std::function<Result<>(JobRow)>& visit) override {
    return SelectJobs(reader_.database, query, visit);
  }

  void Commit(std::shared_ptr<const control::Batch> batch, Callback<> done) override {
    Run(writer_, std::move(done),
        [batch = std::move(batch)](Database& database) { return WriteBatch(database, *batch); });
  }

  void ReadJobs(control::JobQuery query, Callback<std::vector<JobRow>> done) override {
    Run(reader_, std::move(done),
        [query = std::move(query)](Database& database) -> Result<std::vector<JobRow>> {
          std::vector<JobRow> rows;
          BERTH_TRY(SelectJobs(database, query, [&rows](JobRow row) -> Result<> {
            rows.push_back(std::move(row));
            return {};
          }));
          return rows;
        });
  }

  void ReadLogs(control::LogQuery query, Callback<std::vector<v1::LogChunk>> done) override {
    Run(reader_, std::move(done),
        [query = std::move(query)](Database& database) { return SelectLogs(database, query); });
  }

  void ReadEvents(uint64_t after, size_t limit, Callback<std::vector<v1::Event>> done) override {
    Run(reader_, std::move(done),
        [after, limit](Database& database) { return SelectEvents(database, after, limit); });
  }

  void ReadUsage(std::chrono::sys_days first, std::chrono::sys_days last,
                 Callback<std::vector<control::UsageRow>> done) override {
    Run(writer_, std::move(done),
        [first, last](Database& database) { return SelectUsage(database, first, last); });
  }

  void ReadSubmission(std::string owner, std::string key,
                      Callback<std::optional<internal::SubmissionRecord>> done) override {
    Run(reader_, std::move(done),
        [owner = std::move(owner), key = std::move(key)](Database& database) {
          return SelectSubmission(database, owner, key);
        });
  }

  void ReadAudit(control::AuditQuery, Callback<std::vector<control::AuditRow>> done) override {
    loop_.Post([done] { done(Fail(ErrorCode::kRefused, "this store keeps no audit trail")); });
  }

  void PutUpload(control::UploadRow part, Time now, Callback<control::UploadRow> done) override {
    Run(writer_, std::move(done), [part = std::move(part), now](Database& database) {
      return WriteUploadPart(database, part, now);
    });
  }

  void ReadUpload(control::UploadRow key, Callback<control::UploadRow> done) override {
    Run(reader_, std::move(done),
        [key = std::move(key)](Database& database) { return SelectUploadPart(database, key); });
  }

  void Expire(const control::Expiry& expiry, Callback<bool> done) override {
    Run(writer_, std::move(done),
        [expiry](Database& database) { return DeleteExpired(database, expiry); });
  }

 private:
  // `done` is moved back to the loop, since what it holds may be released only there.
  template <typename T, typename Work>
  void Run(Lane& lane, Callback<T> done, Work work) {
    lane.worker.Run([this, &lane, done = std::move(done), work = std::move(work)]() mutable {
      loop_.Post([done = std::exchange(done, nullptr), result = work(lane.database)]() mutable {
        done(std::move(result));
      });
    });
  }

  Loop& loop_;
  Lane writer_;
  Lane reader_;
};

}  // namespace

Result<std::unique_ptr<control::Store>> OpenSqliteStore(Loop& loop, const std::string& path) {
  BERTH_ASSIGN(Database for_writes, Database::Open(path));
  BERTH_TRY(CheckVersion(for_writes));
  BERTH_TRY(for_writes.RunScript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"));
  // In KiB. Writes touch few pages twice, and the system caches the file anyway.
  BERTH_TRY(for_writes.RunScript("PRAGMA cache_size = -512"));
  BERTH_TRY(Migrate(for_writes));
  BERTH_ASSIGN(Database for_reads, Database::Open(path));
  return std::make_unique<SqliteStore>(loop, std::move(for_writes), std::move(for_reads));
}

}  // namespace berth::store
