#pragma once

#include "store/migrations.h"

namespace berth::store {

// Makes the database ready for a server of `epoch`, in one transaction. Before an SQLite file is
// migrated from version N, it is copied to FILE.vN. A newer or a moved one is refused, untouched.
Result<> Upgrade(Database& database, int64_t epoch, Migrations migrations = OwnMigrations());

}  // namespace berth::store
