#include "store/copies.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "store/batch_writer.h"
#include "store/fence.h"
#include "store/sqlite.h"

namespace berth::store {
namespace {

constexpr const char* kMovedSetting = "moved_to";

struct Table {
  std::string name;
  std::vector<std::string> columns;
  std::vector<std::string> types;
};

// From the migrations, so that no name in someone's file becomes part of a statement. Who leads is
// each database's own affair.
Result<std::vector<Table>> TablesAfter(Migrations migrations) {
  const std::unique_ptr<Database> model = MakeSqliteInMemory();
  BERTH_TRY(Migrate(*model, migrations));
  std::vector<Table> tables;
  BERTH_TRY(model->Run(
      "SELECT tables.name, columns.name, columns.type FROM sqlite_master AS tables, "
      "pragma_table_info(tables.name) AS columns WHERE tables.type = 'table' AND tables.name NOT "
      "IN ('lease', 'fence') ORDER BY 1, columns.cid",
      {}, [&tables](const Row& row) {
        if (tables.empty() || tables.back().name != row.Bytes(0)) tables.push_back({row.Bytes(0)});
        tables.back().columns.push_back(row.Bytes(1));
        tables.back().types.push_back(row.Bytes(2));
        return true;
      }));
  return tables;
}

Parameter ValueOf(const Row& row, int column, std::string_view type,
                  std::deque<std::string>& kept) {
  if (type == "INTEGER") return row.Integer(column);
  if (type == "REAL") return row.Real(column);
  const std::string_view bytes = kept.emplace_back(row.Bytes(column));
  if (type == "BLOB") return Blob{bytes};
  return bytes;
}

Result<> CopyTable(const Table& table, Database& source, Database& target) {
  constexpr size_t kRowsPerInsert = 64;
  const std::string columns = Join(table.columns, ", ");
  const std::string insert = fmt::format("INSERT INTO {} ({}) VALUES", table.name, columns);
  const std::string item = fmt::format("({})", Placeholders(table.columns.size()));
  Parameters values;
  std::deque<std::string> kept;
  const auto flush = [&] {
    Result<> inserted = target.RunList({insert, item}, values);
    values.clear();
    kept.clear();
    return inserted;
  };

  // A migration may have put rows there.
  BERTH_TRY(target.Run("DELETE FROM " + table.name));
  BERTH_TRY(source.Scan(fmt::format("SELECT {} FROM {}", columns, table.name),
                        [&](const Row& row) -> Result<bool> {
                          for (int i = 0; i < std::ssize(table.types); ++i) {
                            values.push_back(ValueOf(row, i, table.types[i], kept));
                          }
                          if (values.size() == kRowsPerInsert * table.types.size()) {
                            BERTH_TRY(flush());
                          }
                          return true;
                        }));
  return flush();
}

// The migrations that made `source`.
Result<Migrations> MigrationsOf(Database& source, Migrations known) {
  BERTH_ASSIGN(const int64_t version, KnownVersion(source, known));
  if (version == 0) return Fail(ErrorCode::kNotFound, "{} holds no data of Berth's", source.name());
  return known.first(version);
}

Result<> FillFile(Database& source, const std::string& path, Migrations known) {
  const auto file = MakeDatabase(Location::OfFile(path), Patience::kEndless);
  // It is thrown away if anything fails.
  BERTH_TRY(file->Define("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"));
  return source.InSnapshot([&]() -> Result<> {
    BERTH_ASSIGN(const Migrations migrations, MigrationsOf(source, known));
    BERTH_TRY(RefuseIfMoved(source));
    BERTH_ASSIGN(const std::vector<Table> tables, TablesAfter(migrations));
    return file->Transact([&]() -> Result<> {
      BERTH_TRY(Migrate(*file, migrations));
      for (const Table& table : tables) BERTH_TRY(CopyTable(table, source, *file));
      return {};
    });
  });
}

Result<> SyncPath(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || fsync(file.get()) != 0) return SystemError("sync " + path);
  return {};
}

Result<> CheckIsWhole(Database& file) {
  // SQLite reads the missing end of a page as zeros, and its check does not look into blobs.
  BERTH_ASSIGN(const int64_t page_size, file.Integer("PRAGMA page_size"));
  std::error_code unknown;
  const uintmax_t size = std::filesystem::file_size(file.name(), unknown);
  if (!unknown && size % static_cast<uintmax_t>(page_size) != 0) {
    return Invalid("{} is cut short: copy it again, or take another backup", file.name());
  }
  return file.Run("PRAGMA quick_check(1)", {}, [&file](const Row& row) -> Result<bool> {
    if (row.Bytes(0) == "ok") return true;
    return Invalid("{} is damaged: {}", file.name(), Printable(row.Bytes(0)));
  });
}

Result<> ClaimEmpty(Database& target, Migrations known, Migrations wanted) {
  BERTH_TRY(target.LockSchema());
  BERTH_ASSIGN(const int64_t version, KnownVersion(target, known));
  if (version == 0) return {};
  BERTH_ASSIGN(const Lease lease, LockLease(target));
  if (lease.remaining > Duration::zero()) {
    return Fail(ErrorCode::kConflict, "a server is using {}: stop it, and give a new database",
                target.name());
  }
  bool is_used = version > std::ssize(wanted);
  BERTH_ASSIGN(const std::vector<Table> tables, TablesAfter(known.first(version)));
  for (const Table& table : tables) {
    // That one always has its row.
    if (table.name == "removed" || is_used) continue;
    BERTH_ASSIGN(is_used, target.Integer(fmt::format("SELECT 1 FROM {} LIMIT 1", table.name)));
  }
  if (is_used) {
    return Fail(ErrorCode::kConflict, "{} is not empty, and nothing is overwritten: {}",
                target.name(),
                target.location().is_postgres()
                    ? "give a new database"
                    : "move berth.db* out of its folder, or give another --state");
  }
  // A server that has lost the lease may not know it yet.
  return lease.epoch == 0 ? Result<>() : BeginEpoch(target, lease.epoch + 1);
}

}  // namespace

Result<> CopyToFile(Database& source, const std::string& path, Migrations migrations) {
  std::string draft = path + ".partial-XXXXXX";
  if (!Fd(mkostemp(draft.data(), O_CLOEXEC))) return SystemError("write beside " + path);
  Result<> copied = [&]() -> Result<> {
    BERTH_TRY(FillFile(source, draft, migrations));
    BERTH_TRY(SyncPath(draft));
    if (rename(draft.c_str(), path.c_str()) != 0) return SystemError("write " + path);
    return SyncPath(std::filesystem::path(path).replace_filename("."));
  }();
  if (!copied) unlink(draft.c_str());
  return copied;
}

Result<> CopyFromFile(Database& file, Database& target, const Database::Work& finish,
                      Migrations migrations) {
  return file.InSnapshot([&]() -> Result<> {
    BERTH_ASSIGN(const Migrations wanted, MigrationsOf(file, migrations));
    BERTH_TRY(CheckIsWhole(file));
    BERTH_ASSIGN(const std::vector<Table> tables, TablesAfter(wanted));
    return target.Transact([&]() -> Result<> {
      BERTH_TRY(ClaimEmpty(target, migrations, wanted));
      BERTH_TRY(Migrate(target, wanted));
      for (const Table& table : tables) BERTH_TRY(CopyTable(table, file, target));
      BERTH_TRY(WriteSetting(target, kMovedSetting, std::nullopt));
      return finish();
    });
  });
}

Result<> MarkAsMoved(Database& database, const Location& target) {
  return WriteSetting(database, kMovedSetting, target.name());
}

Result<> RefuseIfMoved(Database& database) {
  return database.Run(
      "SELECT value FROM settings WHERE name = ?", {std::string_view(kMovedSetting)},
      [&database](const Row& row) -> Result<bool> {
        return Fail(ErrorCode::kRefused, "{} was moved to {}: give that as --database",
                    database.name(), row.Bytes(0));
      });
}

}  // namespace berth::store
