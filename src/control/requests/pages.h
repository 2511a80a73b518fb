#pragma once

// Lists that come a page at a time.

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/result.h"
#include "base/text.h"

namespace berth::control {

inline size_t PageSize(uint32_t asked) {
  constexpr uint32_t kUsual = 100;
  constexpr uint32_t kLargest = 1000;
  return asked == 0 ? kUsual : std::min(asked, kLargest);
}

inline std::unexpected<Error> NotAPageToken() {
  std::unexpected<Error> error =
      Invalid("this is not a page token: pass on nextPageToken unchanged");
  error.error().field = "pageToken";
  return error;
}

// The highest number on a page of a list that comes newest first.
inline Result<uint64_t> PageStart(const std::string& page_token) {
  if (page_token.empty()) return INT64_MAX;
  if (const auto highest = ParseNumber<int64_t>(page_token); highest && *highest >= 0) {
    return *highest;
  }
  return NotAPageToken();
}

}  // namespace berth::control
