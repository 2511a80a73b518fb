#pragma once

namespace berth {

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace berth

// Crashes on a broken invariant, in every build. Never for input: return an Error for that.
#define BERTH_CHECK(condition) \
  ((condition) ? void() : ::berth::CheckFailed(#condition, __FILE__, __LINE__))
