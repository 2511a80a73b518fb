#pragma once

#include "store/database.h"

namespace berth::store {

// Any failure closes the connection, which undoes an open transaction. The next use reconnects.
std::unique_ptr<Database> MakePostgres(const Location& location, Patience patience);

}  // namespace berth::store
