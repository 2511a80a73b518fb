#pragma once

#include <memory>
#include <string>

#include "base/loop.h"
#include "control/store.h"

namespace berth::store {

// Opens the database at `path`, making or migrating it as needed. One from a newer version of Berth
// is refused, untouched. A commit is on disk before it is reported.
Result<std::unique_ptr<control::Store>> OpenSqliteStore(Loop& loop, const std::string& path);

}  // namespace berth::store
