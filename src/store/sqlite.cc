#include "store/sqlite.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <cerrno>
#include <map>

#include "base/files.h"

namespace berth::store {
namespace {

constexpr int kBusyMilliseconds = 5000;
constexpr const char* kInMemory = ":memory:";

// To SQLite a null pointer means NULL, not "empty".
const char* NeverNull(std::string_view bytes) { return bytes.empty() ? "" : &bytes.front(); }

struct Binder {
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(std::string_view name) const {
    if (!IsStoredAsItIs(name)) {
      return sqlite3_bind_text(statement, index, ToStoredName(name).c_str(), -1, SQLITE_TRANSIENT);
    }
    return sqlite3_bind_text64(statement, index, NeverNull(name), name.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, index, NeverNull(blob.bytes), blob.bytes.size(),
                               SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int index;
};

class SqliteRow final : public Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }
  double Real(int column) const override { return sqlite3_column_double(statement_, column); }
  std::string Bytes(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_, column));
  }

 private:
  sqlite3_stmt* statement_;
};

class Sqlite final : public Database {
 public:
  using Database::Database;

  Result<> Scan(const std::string& sql, const Visit& visit) override { return Run(sql, {}, visit); }

  Result<> Transact(const Work& work) override { return Enclose("BEGIN IMMEDIATE", work); }
  Result<> InSnapshot(const Work& work) override { return Enclose("BEGIN", work); }

  Result<int64_t> SchemaVersion() override { return Integer("PRAGMA user_version"); }
  Result<> SetSchemaVersion(int64_t version) override {
    return Run(fmt::format("PRAGMA user_version = {}", version));
  }
  // A transaction has the whole file to itself.
  Result<> LockSchema() override { return {}; }
  Result<> EndWritersOf(std::string_view /*table*/) override { return {}; }

  std::string_view clock() const override {
    return "CAST((julianday('now') - julianday('1970-01-01')) * 86400e6 AS INTEGER)";
  }

 private:
  struct Close {
    void operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };

  Result<> Execute(std::string_view sql, std::span<const Parameter> parameters,
                   const Visit& visit) override {
    if (!connection_) BERTH_TRY(Open());
    BERTH_ASSIGN(sqlite3_stmt* const statement, Prepare(sql));
    int index = 0;
    for (const Parameter& parameter : parameters) {
      if (std::visit(Binder{statement, ++index}, parameter) != SQLITE_OK) return LastError();
    }
    Result<> result = Step(statement, visit);
    sqlite3_reset(statement);
    return result;
  }

  Result<> Open() {
    // Exclusive, since closing any descriptor of a database drops this process's locks on it.
    if (name() != kInMemory &&
        !Fd(open(name().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) &&
        errno != EEXIST) {
      return SystemError("make " + name());
    }
    sqlite3* connection = nullptr;
    const int status = sqlite3_open_v2(name().c_str(), &connection,
                                       SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    connection_.reset(connection);
    if (status != SQLITE_OK) {
      std::unexpected<Error> failure = LastError();
      connection_.reset();
      return failure;
    }
    sqlite3_busy_timeout(connection, kBusyMilliseconds);
    return {};
  }

  Result<> Enclose(std::string_view begin, const Work& work) {
    BERTH_TRY(Run(begin));
    Result<> result = work();
    if (result) result = Run("COMMIT");
    // Some failures roll back by themselves.
    if (!result && sqlite3_get_autocommit(connection_.get()) == 0) BERTH_TRY(Run("ROLLBACK"));
    return result;
  }

  Result<sqlite3_stmt*> Prepare(std::string_view sql) {
    if (const auto found = statements_.find(sql); found != statements_.end()) {
      return found->second.get();
    }
    std::string text(sql);
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v3(connection_.get(), text.c_str(), -1, SQLITE_PREPARE_PERSISTENT,
                           &statement, nullptr) != SQLITE_OK) {
      return LastError();
    }
    statements_[std::move(text)].reset(statement);
    return statement;
  }

  Result<> Step(sqlite3_stmt* statement, const Visit& visit) {
    while (true) {
      const int status = sqlite3_step(statement);
      if (status == SQLITE_DONE) return {};
      if (status != SQLITE_ROW) return LastError();
      if (!visit) continue;
      BERTH_ASSIGN(const bool go_on, visit(SqliteRow(statement)));
      if (!go_on) return {};
    }
  }

  std::unexpected<Error> LastError() const {
    const bool broke_check = sqlite3_extended_errcode(connection_.get()) == SQLITE_CONSTRAINT_CHECK;
    return Fail(broke_check ? ErrorCode::kConflict : ErrorCode::kUnavailable,
                "cannot use the database {}: {}", name(), sqlite3_errmsg(connection_.get()));
  }

  std::unique_ptr<sqlite3, Close> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> statements_;
};

}  // namespace

std::unique_ptr<Database> MakeSqlite(const Location& location) {
  return std::make_unique<Sqlite>(location);
}

std::unique_ptr<Database> MakeSqliteInMemory() { return MakeSqlite(Location::OfFile(kInMemory)); }

}  // namespace berth::store
