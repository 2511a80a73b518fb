#include "store/postgres.h"

#include <bit>
#include <random>

#include "store/pipeline.h"

namespace berth::store {
namespace {

using std::chrono::seconds;
using SteadyClock = std::chrono::steady_clock;

// Advisory locks are known by number. This one spells "berth".
constexpr int64_t kSchemaLock = 0x6265727468;
constexpr size_t kBytesPerFetch = size_t{4} * 1024 * 1024;
// After a slow failure, calls that were queued behind it fail at once for this long.
constexpr seconds kRestAfterSilence(1);

std::optional<seconds> LongestSilence(Patience patience) {
  switch (patience) {
    case Patience::kForLease: return seconds(2);
    case Patience::kUsual: return seconds(20);
    case Patience::kEndless: break;
  }
  return std::nullopt;
}

class Postgres final : public Database {
 public:
  Postgres(const Location& location, Patience patience)
      : Database(location),
        patience_(patience),
        application_(
            fmt::format("berth {:08x}{:08x}", std::random_device()(), std::random_device()())) {}

  Result<> Scan(const std::string& sql, const Visit& visit) override {
    const std::string cursor = fmt::format("scan{}", ++cursors_);
    BERTH_TRY(Run(fmt::format("DECLARE {} NO SCROLL CURSOR FOR {}", cursor, sql)));
    bool go_on = true;
    for (size_t wanted = 4; go_on;) {
      BERTH_ASSIGN(Answer answer, Ask(fmt::format("FETCH {} FROM {}", wanted, cursor), {}));
      go_on = answer.rows() == wanted;
      BERTH_TRY(answer.VisitRows([&](const Row& row) {
        Result<bool> more = visit(row);
        if (!more.value_or(false)) go_on = false;
        return more;
      }));
      wanted = std::bit_floor(std::clamp<size_t>(wanted * kBytesPerFetch / answer.bytes(), 1,
                                                 std::min<size_t>(wanted * 4, 4096)));
    }
    return Run("CLOSE " + cursor);
  }

  Result<> Transact(const Work& work) override {
    return Enclose("BEGIN ISOLATION LEVEL READ COMMITTED", work);
  }
  Result<> InSnapshot(const Work& work) override {
    return Enclose("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", work);
  }

  Result<int64_t> SchemaVersion() override {
    BERTH_ASSIGN(const int64_t tables,
                 Integer("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND "
                         "tablename = 'berth_schema'"));
    if (tables == 0) return 0;
    return Integer("SELECT version FROM berth_schema");
  }
  Result<> SetSchemaVersion(int64_t version) override {
    BERTH_TRY(Run("CREATE TABLE IF NOT EXISTS berth_schema (version BIGINT NOT NULL)"));
    BERTH_TRY(Run("DELETE FROM berth_schema"));
    return Run("INSERT INTO berth_schema VALUES (?)", {version});
  }
  Result<> LockSchema() override { return Run("SELECT pg_advisory_xact_lock(?)", {kSchemaLock}); }

  // Asking to end another role's connection, or a superuser's, would be an error.
  Result<> EndWritersOf(std::string_view table) override {
    return Run(
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
        "WHERE relation = to_regclass(?) AND mode = 'RowExclusiveLock' AND pid != pg_backend_pid() "
        "AND datname = current_database() AND usename = current_user",
        {table});
  }

  std::string_view clock() const override {
    return "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)";
  }

 private:
  Result<> Execute(std::string_view sql, std::span<const Parameter> parameters,
                   const Visit& visit) override {
    if (in_transaction_ && !visit && pipeline_ && !pipeline_->IsFull()) {
      return Checked(pipeline_->Add(sql, parameters));
    }
    BERTH_ASSIGN(Answer answer, Ask(sql, parameters));
    return visit ? answer.VisitRows(visit) : Result<>();
  }

  Result<Answer> Ask(std::string_view sql, std::span<const Parameter> parameters) {
    BERTH_TRY(BeConnected());
    BERTH_TRY(Checked(pipeline_->Add(sql, parameters)));
    return Checked(pipeline_->Finish());
  }

  Result<> Enclose(std::string_view begin, const Work& work) {
    BERTH_TRY(BeConnected());
    in_transaction_ = true;
    Result<> result = [&]() -> Result<> {
      BERTH_TRY(Run(begin));
      BERTH_TRY(work());
      BERTH_TRY(Ask("COMMIT", {}));
      return {};
    }();
    in_transaction_ = false;
    if (!result) pipeline_.reset();
    return result;
  }

  Result<> BeConnected() {
    if (!in_transaction_ && pipeline_ && pipeline_->WasClosed()) pipeline_.reset();
    if (pipeline_) return {};
    const SteadyClock::time_point begun = SteadyClock::now();
    if (in_transaction_ || begun < resting_until_) return std::unexpected(last_failure_);
    Result<> connected = Checked(Connect());
    const SteadyClock::time_point now = SteadyClock::now();
    if (!connected && patience_ == Patience::kUsual && now - begun > kRestAfterSilence) {
      resting_until_ = now + kRestAfterSilence;
    }
    return connected;
  }

  Result<> Connect() {
    const std::optional<seconds> silence = LongestSilence(patience_);
    BERTH_ASSIGN(pipeline_, Pipeline::Connect(location().secret_url(), application_, silence));
    const std::string timeout = fmt::format("{}s", silence.value_or(seconds(0)).count());
    const std::vector<std::pair<std::string_view, std::string_view>> settings = {
        {"statement_timeout", timeout},
        // A process that is frozen does not keep its locks.
        {"idle_in_transaction_session_timeout", timeout},
        // Each statement is written for one index. Plans are kept while tables grow from nothing,
        // so they must not follow statistics.
        {"plan_cache_mode", "force_generic_plan"},
        {"enable_seqscan", "off"},
        {"enable_bitmapscan", "off"},
        {"enable_sort", "off"},
        {"max_parallel_workers_per_gather", "0"},
        {"jit", "off"}};
    for (const auto& [setting, value] : settings) {
      BERTH_TRY(pipeline_->Add("SELECT set_config(?, ?, false)", Parameters{setting, value}));
    }
    // Every other value waits for the disk, and says what the operator wants of replicas.
    BERTH_TRY(
        pipeline_->Add("SELECT set_config('synchronous_commit', 'on', false) "
                       "WHERE current_setting('synchronous_commit') = 'off'",
                       {}));
    // The server may not know yet that an earlier connection is lost. That one must neither keep
    // its locks nor commit later.
    BERTH_TRY(
        pipeline_->Add("SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                       "WHERE application_name = ? AND pid != pg_backend_pid()",
                       Parameters{application_}));
    BERTH_TRY(pipeline_->Finish());
    return {};
  }

  template <typename T>
  Result<T> Checked(Result<T> result) {
    if (result) return result;
    pipeline_.reset();
    last_failure_ = {result.error().code,
                     fmt::format("cannot use the database {}: {}", name(), result.error().message)};
    return std::unexpected(last_failure_);
  }

  const Patience patience_;
  // Marks this object's connections among all that the server has.
  const std::string application_;
  std::optional<Pipeline> pipeline_;
  bool in_transaction_ = false;
  int cursors_ = 0;
  Error last_failure_;
  SteadyClock::time_point resting_until_;
};

}  // namespace

std::unique_ptr<Database> MakePostgres(const Location& location, Patience patience) {
  return std::make_unique<Postgres>(location, patience);
}

}  // namespace berth::store
