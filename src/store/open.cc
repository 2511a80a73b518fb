#include "store/open.h"

#include <atomic>
#include <filesystem>
#include <future>
#include <mutex>
#include <utility>

#include "base/quantity.h"
#include "base/worker.h"
#include "store/batch_writer.h"
#include "store/expiry.h"
#include "store/fence.h"
#include "store/job_queries.h"
#include "store/reads.h"
#include "store/upgrade.h"
#include "store/uploads.h"

namespace berth::store {
namespace {

using control::JobRow;

// For the ends of jobs, cancellations, and the removal of old records, which all need a write.
constexpr int64_t kDiskReserve = int64_t{16} * 1024 * 1024;
// SQLite's write-ahead log grows to about this, and cannot use free pages of the database.
constexpr uintmax_t kLogBytes = uintmax_t{4'000'000};

// A connection and the thread that uses it.
struct Lane {
  std::unique_ptr<Database> database;
  Worker worker;
};

// Reads have a lane of their own, so they never wait for the disk to sync.
class SqlStore final : public control::Store {
 public:
  SqlStore(Loop& loop, std::unique_ptr<Database> for_writes, Tenure tenure)
      : loop_(loop),
        location_(for_writes->location()),
        epoch_(tenure.epoch),
        on_deposed_(std::move(tenure.on_deposed)),
        batches_(tenure.epoch),
        writer_{std::move(for_writes)},
        reader_{MakeDatabase(location_, Patience::kUsual)} {
    MeasureFreePages(*writer_.database);
  }

  Result<control::StoredState> Load() override { return Begin(SelectState).get(); }

  // The next rows are read while these are visited.
  Result<> ScanJobs(const control::JobQuery& query,
                    const std::function<Result<>(JobRow)>& visit) override {
    BERTH_ASSIGN(const std::vector<int64_t> ids,
                 Begin([&](Database& database) { return SelectJobIds(database, query); }).get());
    std::span<const int64_t> left = ids;
    const auto read_next = [&] {
      const auto some = left.first(std::min(left.size(), kMostJobsAtOnce));
      left = left.subspan(some.size());
      return Begin([some = std::vector(some.begin(), some.end())](Database& database) {
        return SelectJobRows(database, some);
      });
    };
    for (auto next = read_next(); next.valid();) {
      BERTH_ASSIGN(std::vector<JobRow> rows, next.get());
      if (!left.empty()) next = read_next();
      for (JobRow& row : rows) BERTH_TRY(visit(std::move(row)));
    }
    return {};
  }

  void Commit(std::shared_ptr<const control::Batch> batch, Callback<> done) override {
    Run(writer_, std::move(done), [this, batch = std::move(batch)](Database& database) {
      Result<> written = NoticeIfDeposed(batches_.Write(database, batch));
      MeasureFreePages(database);
      return written;
    });
  }

  void ReadJobs(control::JobQuery query, Callback<std::vector<JobRow>> done) override {
    Run(reader_, std::move(done),
        [query = std::move(query)](Database& database) { return SelectJobs(database, query); });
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

  // Each submission asks for one, so those that gather meanwhile share a round trip.
  void ReadSubmission(std::string owner, std::string key, Callback<FoundSubmission> done) override {
    const std::scoped_lock lock(lookups_mutex_);
    if (lookups_.keys.empty()) reader_.worker.Run([this] { LookUpSubmissions(); });
    lookups_.keys.push_back({std::move(owner), std::move(key)});
    lookups_.callbacks.push_back(std::move(done));
  }

  // A search may read the whole trail, which nothing else should wait for.
  void ReadAudit(control::AuditQuery query,
                 Callback<std::vector<control::AuditRow>> done) override {
    if (!searcher_) searcher_.emplace().database = MakeDatabase(location_, Patience::kUsual);
    Run(*searcher_, std::move(done),
        [query = std::move(query)](Database& database) { return SelectAudit(database, query); });
  }

  void PutUpload(control::UploadRow part, Time now, Callback<control::UploadRow> done) override {
    Write(std::move(done), [part = std::move(part), now](Database& database) {
      return WriteUploadPart(database, part, now);
    });
  }

  void ReadUpload(control::UploadRow key, Callback<control::UploadRow> done) override {
    Run(reader_, std::move(done),
        [key = std::move(key)](Database& database) { return SelectUploadPart(database, key); });
  }

  void Expire(const control::Expiry& expiry, Callback<bool> done) override {
    Write(std::move(done),
          [expiry](Database& database) { return DeleteExpired(database, expiry); });
  }

  Result<> CheckRoomForNewWork() const override {
    if (location_.is_postgres()) return {};
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(location_.name(), error);
    // Some file systems report no size at all.
    if (error || space.capacity == 0 || space.available >= kDiskReserve) return {};
    // The file never shrinks, so a disk that it has filled gets room only inside it.
    const uintmax_t log = std::filesystem::file_size(location_.name() + "-wal", error);
    const bool log_fits = space.available + (error ? 0 : log) >= kLogBytes;
    if (log_fits && space.available + free_page_bytes_ >= kDiskReserve) return {};
    return Fail(
        ErrorCode::kUnavailable,
        "the server takes no new work while the disk of {} has less than {} left: free some",
        location_.name(), FormatBytes(kDiskReserve));
  }

 private:
  struct Lookups {
    std::vector<SubmissionKey> keys;
    std::vector<Callback<FoundSubmission>> callbacks;
  };

  // `done` is moved back to the loop, since what it holds may be released only there.
  template <typename T, typename Work>
  void Run(Lane& lane, Callback<T> done, Work work) {
    lane.worker.Run([this, &lane, done = std::move(done), work = std::move(work)]() mutable {
      loop_.Post([done = std::exchange(done, nullptr), result = work(*lane.database)]() mutable {
        done(std::move(result));
      });
    });
  }

  template <typename T, typename Work>
  void Write(Callback<T> done, Work work) {
    Run(writer_, std::move(done), [this, work = std::move(work)](Database& database) -> Result<T> {
      T value{};
      BERTH_TRY(NoticeIfDeposed(TransactInEpoch(database, epoch_, [&]() -> Result<> {
        BERTH_ASSIGN(value, work(database));
        return {};
      })));
      MeasureFreePages(database);
      return value;
    });
  }

  // For the calls that block.
  template <typename Work>
  std::future<std::invoke_result_t<Work, Database&>> Begin(Work work) {
    using Job = std::packaged_task<std::invoke_result_t<Work, Database&>(Database&)>;
    const auto job = std::make_shared<Job>(std::move(work));
    auto outcome = job->get_future();
    reader_.worker.Run([this, job] { (*job)(*reader_.database); });
    return outcome;
  }

  void LookUpSubmissions() {
    std::unique_lock lock(lookups_mutex_);
    Lookups lookups = std::exchange(lookups_, {});
    lock.unlock();
    loop_.Post([found = SelectSubmissions(*reader_.database, lookups.keys),
                callbacks = std::move(lookups.callbacks)] {
      for (size_t i = 0; i < callbacks.size(); ++i) {
        found ? callbacks[i]((*found)[i]) : callbacks[i](std::unexpected(found.error()));
      }
    });
  }

  void MeasureFreePages(Database& database) {
    if (location_.is_postgres()) return;
    const int64_t pages = database.Integer("PRAGMA freelist_count").value_or(0);
    free_page_bytes_ = pages == 0 ? 0 : pages * database.Integer("PRAGMA page_size").value_or(0);
  }

  Result<> NoticeIfDeposed(Result<> written) {
    if (!written && written.error().code == ErrorCode::kConflict && on_deposed_) {
      loop_.Post(std::exchange(on_deposed_, nullptr));
    }
    return written;
  }

  Loop& loop_;
  const Location location_;
  const int64_t epoch_;
  // These two belong to the writer's thread.
  Task on_deposed_;
  BatchWriter batches_;
  std::atomic<uintmax_t> free_page_bytes_ = 0;
  std::mutex lookups_mutex_;
  Lookups lookups_;
  // Last, since their threads use all of the above until they end.
  Lane writer_;
  Lane reader_;
  std::optional<Lane> searcher_;
};

}  // namespace

Result<std::unique_ptr<control::Store>> OpenStore(Loop& loop, const Location& location,
                                                  Tenure tenure) {
  std::unique_ptr<Database> for_writes = MakeDatabase(location, Patience::kUsual);
  BERTH_TRY(Upgrade(*for_writes, tenure.epoch));
  if (!location.is_postgres()) {
    // The cache is in KiB. Writes touch few pages twice, and the system caches the file anyway.
    BERTH_TRY(for_writes->Define(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512"));
    // Debian's SQLite would log zeros for all that is removed, for which a full disk has no room.
    BERTH_TRY(for_writes->Define("PRAGMA secure_delete = FAST"));
  }
  return std::make_unique<SqlStore>(loop, std::move(for_writes), std::move(tenure));
}

}  // namespace berth::store
