#pragma once

#include "store/sqlite.h"

namespace berth::store {

// Fails, having written nothing, if a newer version of Berth made the database.
Result<> CheckVersion(Database& database);

// Brings the database to the present schema, in one transaction.
Result<> Migrate(Database& database);

}  // namespace berth::store
