#pragma once

// The lease and the fence have a row each. They stand apart so that a long write, which holds the
// fence, never keeps the lease from being renewed.

#include "store/database.h"
#include "store/leadership.h"

namespace berth::store {

Result<Lease> SelectLease(Database& database);

// These two are for use in a transaction.
Result<Lease> LockLease(Database& database);
// Leaves the lease free, and all earlier epochs unable to write.
Result<> BeginEpoch(Database& database, int64_t epoch);

// The one way to write. Fails with kConflict, having stored nothing, unless `epoch` is the latest.
Result<> TransactInEpoch(Database& database, int64_t epoch, const Database::Work& work);

}  // namespace berth::store
