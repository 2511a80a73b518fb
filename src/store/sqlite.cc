#include "store/sqlite.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <cerrno>

#include "base/files.h"

namespace berth::store {
namespace {

constexpr int kBusyMilliseconds = 5000;

// To SQLite a null pointer means NULL, not "empty".
const char* NeverNull(std::string_view bytes) { return bytes.empty() ? "" : &bytes.front(); }

struct Binder {
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, NeverNull(text), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, index, NeverNull(blob.bytes), blob.bytes.size(),
                               SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int index;
};

}  // namespace

int64_t Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

double Row::Real(int column) const { return sqlite3_column_double(statement_, column); }

std::string Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_, column));
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Result<Database> Database::Open(const std::string& path) {
  // Exclusive, since closing any descriptor of a database drops this process's locks on it.
  if (!Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) && errno != EEXIST) {
    return SystemError("make " + path);
  }
  Database database;
  database.path_ = path;
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  database.connection_.reset(connection);
  if (status != SQLITE_OK) return database.LastError();
  sqlite3_busy_timeout(connection, kBusyMilliseconds);
  return database;
}

Result<> Database::Run(std::string_view sql, const Parameters& parameters, const Visit& visit) {
  BERTH_ASSIGN(sqlite3_stmt* const statement, Prepare(sql));
  int index = 0;
  for (const Parameter& parameter : parameters) {
    if (std::visit(Binder{statement, ++index}, parameter) != SQLITE_OK) return LastError();
  }
  Result<> result = Step(statement, visit);
  sqlite3_reset(statement);
  return result;
}

Result<int64_t> Database::Integer(std::string_view sql) {
  int64_t value = 0;
  BERTH_TRY(Run(sql, {}, [&value](const Row& row) {
    value = row.Integer(0);
    return false;
  }));
  return value;
}

Result<> Database::RunScript(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return LastError();
  }
  return {};
}

Result<> Database::Transact(const std::function<Result<>()>& work) {
  BERTH_TRY(Run("BEGIN IMMEDIATE"));
  Result<> result = work();
  if (result) result = Run("COMMIT");
  // Some failures roll back by themselves.
  if (!result && sqlite3_get_autocommit(connection_.get()) == 0) BERTH_TRY(Run("ROLLBACK"));
  return result;
}

Result<sqlite3_stmt*> Database::Prepare(std::string_view sql) {
  if (const auto found = statements_.find(sql); found != statements_.end()) {
    return found->second.get();
  }
  std::string text(sql);
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v3(connection_.get(), text.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &statement,
                         nullptr) != SQLITE_OK) {
    return LastError();
  }
  statements_[std::move(text)].reset(statement);
  return statement;
}

Result<> Database::Step(sqlite3_stmt* statement, const Visit& visit) {
  while (true) {
    const int status = sqlite3_step(statement);
    if (status == SQLITE_DONE) return {};
    if (status != SQLITE_ROW) return LastError();
    if (!visit) continue;
    BERTH_ASSIGN(const bool go_on, visit(Row(statement)));
    if (!go_on) return {};
  }
}

std::unexpected<Error> Database::LastError() const {
  return Fail(ErrorCode::kUnavailable, "cannot use the database {}: {}", path_,
              sqlite3_errmsg(connection_.get()));
}

}  // namespace berth::store
