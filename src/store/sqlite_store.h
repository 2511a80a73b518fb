#pragma once

#include "store/open.h"

namespace berth::store {

inline Result<std::unique_ptr<control::Store>> OpenSqliteStore(Loop& loop,
                                                               const std::string& path) {
  return OpenStore(loop, Location::OfFile(path));
}

}  // namespace berth::store
