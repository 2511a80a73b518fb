#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/result.h"

namespace berth {

using Duration = std::chrono::microseconds;
using Time = std::chrono::sys_time<Duration>;

// Code that runs on a Loop asks the loop instead, so that it also runs on a virtual clock.
Time WallClock();

// Reads "90m", "1h30m", "1.5h", "2d", "6:00:00" and "1-12:00:00". Refuses "30" and "6:00", whose
// units people disagree about, and anything above 100 years.
Result<Duration> ParseDuration(std::string_view text);

// The two largest units, as in "1h30m", "2d4h" or "250ms".
std::string FormatDuration(Duration duration);

// Local time, as briefly as is clear at `now`: "14:20" on the same day, else "2026-03-01 14:20".
std::string FormatTime(Time time, Time now);

inline double ToSeconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Duration FromSeconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace berth
