#pragma once

#include <ctime>

#include "base/time.h"

namespace berth {

// The time on CLOCK_BOOTTIME, which nobody can set, and which runs on while the process is stopped
// or the machine sleeps. A promise to have stopped acting is measured on it.
inline Duration SinceBoot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::floor<Duration>(std::chrono::seconds(now.tv_sec) +
                                      std::chrono::nanoseconds(now.tv_nsec));
}

}  // namespace berth
