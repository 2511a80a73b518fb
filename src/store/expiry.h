#pragma once

#include "control/store.h"
#include "store/database.h"

namespace berth::store {

// One step of control::Store::Expire, for use in a transaction. It blocks.
Result<bool> DeleteExpired(Database& database, const control::Expiry& expiry);

}  // namespace berth::store
