#pragma once

#include <cstdint>
#include <vector>

#include "store/location.h"

namespace berth::store {

struct Inspection {
  // 0 until a server has made the tables.
  int64_t version = 0;
  // The one that this release writes.
  int64_t own_version = 0;
  // Each names its remedy.
  std::vector<std::string> problems;
};

// Blocks, and changes nothing. A missing SQLite file is kNotFound.
Result<Inspection> Inspect(const Location& location);

}  // namespace berth::store
