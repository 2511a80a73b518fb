#include "store/upgrade.h"

#include "base/log.h"
#include "store/copies.h"
#include "store/fence.h"

namespace berth::store {

Result<> Upgrade(Database& database, int64_t epoch, Migrations migrations) {
  BERTH_ASSIGN(const int64_t version, KnownVersion(database, migrations));
  if (version == 0) return database.Transact([&] { return Migrate(database, migrations); });
  BERTH_TRY(RefuseIfMoved(database));
  if (version == std::ssize(migrations)) return {};

  if (!database.location().is_postgres()) {
    const std::string copy = fmt::format("{}.v{}", database.name(), version);
    if (const Result<> copied = CopyToFile(database, copy, migrations); !copied) {
      return Fail(copied.error().code, "{} is not migrated, since no copy of it can be kept: {}",
                  database.name(), copied.error().message);
    }
    LogInfo("kept a copy of the database in {}", copy);
  }
  LogInfo("migrating {} from schema version {} to {}", database.name(), version, migrations.size());
  const std::unique_ptr<Database> patient = MakeDatabase(database.location(), Patience::kEndless);
  return TransactInEpoch(*patient, epoch, [&] { return Migrate(*patient, migrations); });
}

}  // namespace berth::store
