#include "store/database.h"

#include <unistd.h>

#include <cerrno>

#include "base/digest.h"
#include "base/files.h"
#include "base/text.h"
#include "store/postgres.h"
#include "store/sqlite.h"

namespace berth::store {
namespace {

constexpr size_t kLongestStoredName = 512;
constexpr size_t kBeginningKept = 64;

std::string WithPostgresTypes(std::string sql) {
  using Pair = std::pair<std::string_view, std::string_view>;
  for (const auto& [from, to] :
       {Pair{" INTEGER", " BIGINT"}, Pair{" REAL", " DOUBLE PRECISION"}, Pair{" BLOB", " BYTEA"},
        Pair{" TEXT", " TEXT COLLATE \"C\""}, Pair{" WITHOUT ROWID", ""}}) {
    for (size_t at = sql.find(from); at != std::string::npos; at = sql.find(from, at + to.size())) {
      sql.replace(at, from.size(), to);
    }
  }
  return sql;
}

std::string Repeated(std::string_view item, std::string_view separator, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text.append(i == 0 ? "" : separator).append(item);
  return text;
}

}  // namespace

bool IsStoredAsItIs(std::string_view name) {
  return name.size() <= kLongestStoredName && !name.contains('\0') && IsUtf8(name);
}

std::string ToStoredName(std::string_view name) {
  if (IsStoredAsItIs(name)) return std::string(name);
  return Printable(name.substr(0, kBeginningKept)) + "#" + Sha256Hex(name);
}

std::string Placeholders(size_t count) { return Repeated("?", ", ", count); }

Result<int64_t> Database::Integer(std::string_view sql, const Parameters& parameters) {
  BERTH_ASSIGN(const std::vector<int64_t> integers, Integers(sql, parameters));
  return integers.empty() ? 0 : integers.front();
}

Result<std::vector<int64_t>> Database::Integers(std::string_view sql,
                                                const Parameters& parameters) {
  std::vector<int64_t> integers;
  BERTH_TRY(Run(sql, parameters, [&integers](const Row& row) {
    integers.push_back(row.Integer(0));
    return true;
  }));
  return integers;
}

Result<> Database::RunList(const ListStatement& list, std::span<const Parameter> parameters,
                           const Visit& visit) {
  const size_t width = std::ranges::count(list.item, '?');
  // Few lengths, since each is prepared and kept. SQLite gains nothing from long statements.
  for (size_t items = location_.is_postgres() ? 64 : 1; items > 0; items /= 4) {
    if (parameters.size() < items * width) continue;
    const std::string sql =
        fmt::format("{} {} {}", list.head, Repeated(list.item, list.separator, items), list.tail);
    for (; parameters.size() >= items * width; parameters = parameters.subspan(items * width)) {
      BERTH_TRY(Execute(sql, parameters.first(items * width), visit));
    }
  }
  return {};
}

Result<> Database::Define(std::string_view script) {
  for (const std::string_view part : Split(script, ';')) {
    const std::string sql(Trim(part));
    if (!sql.empty()) BERTH_TRY(Run(location_.is_postgres() ? WithPostgresTypes(sql) : sql));
  }
  return {};
}

std::unique_ptr<Database> MakeDatabase(const Location& location, Patience patience) {
  return location.is_postgres() ? MakePostgres(location, patience) : MakeSqlite(location);
}

Result<std::unique_ptr<Database>> FindDatabase(const Location& location, Patience patience) {
  if (!location.is_postgres() && access(location.name().c_str(), R_OK) != 0) {
    const bool is_missing = errno == ENOENT;
    std::unexpected<Error> failure = SystemError("read " + location.name());
    if (is_missing) failure.error().code = ErrorCode::kNotFound;
    return failure;
  }
  return MakeDatabase(location, patience);
}

}  // namespace berth::store
