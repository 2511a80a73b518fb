#pragma once

#include "store/database.h"

namespace berth::store {

std::unique_ptr<Database> MakeSqlite(const Location& location);
std::unique_ptr<Database> MakeSqliteInMemory();

}  // namespace berth::store
