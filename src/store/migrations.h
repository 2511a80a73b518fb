#pragma once

#include <span>

#include "store/database.h"

namespace berth::store {

// Scripts for Database::Define. Schema version N is what the first N make.
using Migrations = std::span<const std::string_view>;

// Those of this release.
Migrations OwnMigrations();

// The database's version. Fails, having written nothing, if a newer Berth made it.
Result<int64_t> KnownVersion(Database& database, Migrations migrations = OwnMigrations());

// These two are for use in a transaction.
Result<> Migrate(Database& database, Migrations migrations);
Result<> MakeTablesIfMissing(Database& database);

}  // namespace berth::store
