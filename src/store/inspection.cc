#include "store/inspection.h"

#include "base/text.h"
#include "store/copies.h"

namespace berth::store {
namespace {

Result<> InspectPostgres(Database& database, Inspection& inspection) {
  // Each gives a row if its problem is there.
  const std::vector<std::pair<std::string_view, std::string_view>> checks = {
      {"SELECT 1 WHERE current_setting('fsync') = 'off'",
       "PostgreSQL runs with fsync off, so a power cut can lose acknowledged jobs: turn it on"},
      {"SELECT 1 WHERE NOT coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)",
       "this role may not make tables, and so cannot migrate them: make it the database's owner"},
      {"SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'berth_schema' "
       "AND NOT pg_has_role(tableowner, 'USAGE')",
       "Berth's tables belong to another role: give all servers the role that made them"}};
  for (const auto& [sql, problem] : checks) {
    BERTH_ASSIGN(const int64_t found, database.Integer(sql));
    if (found != 0) inspection.problems.emplace_back(problem);
  }
  return {};
}

Result<> InspectSqlite(Database& database, Inspection& inspection) {
  return database.Run("PRAGMA quick_check(1)", {}, [&](const Row& row) {
    if (row.Bytes(0) != "ok") {
      inspection.problems.push_back(fmt::format("{} is damaged ({}): restore it from a backup",
                                                database.name(), Printable(row.Bytes(0))));
    }
    return true;
  });
}

}  // namespace

Result<Inspection> Inspect(const Location& location) {
  BERTH_ASSIGN(const auto database, FindDatabase(location, Patience::kUsual));
  Inspection inspection{.own_version = std::ssize(OwnMigrations())};
  BERTH_ASSIGN(inspection.version, database->SchemaVersion());
  if (const auto known = KnownVersion(*database); !known) {
    inspection.problems.push_back(known.error().message);
  } else if (*known > 0) {
    const Result<> in_place = RefuseIfMoved(*database);
    if (!in_place) inspection.problems.push_back(in_place.error().message);
  }
  BERTH_TRY((location.is_postgres() ? InspectPostgres : InspectSqlite)(*database, inspection));
  return inspection;
}

}  // namespace berth::store
