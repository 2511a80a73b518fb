#pragma once

#include <memory>

#include "base/loop.h"
#include "control/store.h"
#include "store/location.h"

namespace berth::store {

struct Tenure {
  // The lease's. A server that has an SQLite file to itself takes no lease, and leaves this 0.
  int64_t epoch = 0;
  // Runs once, on the loop, when a write finds that the lease has been taken since. That write and
  // every later one fail with kConflict.
  Task on_deposed;
};

// Opens the database, making or migrating its tables as needed, and blocks meanwhile. One from a
// newer version of Berth is refused, untouched. A commit is on disk before it is reported. A
// connection that is lost or hangs fails its call with kUnavailable, and the next call reconnects.
Result<std::unique_ptr<control::Store>> OpenStore(Loop& loop, const Location& location,
                                                  Tenure tenure = {});

}  // namespace berth::store
