#pragma once

// Copying whole databases. The migrations say which tables there are, so this works for any schema
// version. All of it blocks.

#include "store/migrations.h"

namespace berth::store {

// Replaces `path` with an SQLite file that holds one instant of `source`, at the same schema
// version. Only the owner may read it, and it appears whole and synced or not at all.
Result<> CopyToFile(Database& source, const std::string& path,
                    Migrations migrations = OwnMigrations());

// Fills `target`, in one transaction that ends with `finish`. Refuses one that holds anything, or
// whose lease is held.
Result<> CopyFromFile(Database& file, Database& target, const Database::Work& finish,
                      Migrations migrations = OwnMigrations());

// After its records have gone to `target`, two servers must not each take them for their own.
Result<> MarkAsMoved(Database& database, const Location& target);
Result<> RefuseIfMoved(Database& database);

}  // namespace berth::store
