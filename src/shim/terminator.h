#pragma once

#include <sys/types.h>

#include <algorithm>
#include <chrono>

#include "shim/container.h"

namespace berth::shim {

// Ends a replica's processes: SIGTERM, and after the grace SIGKILL, again and again.
class Terminator {
 public:
  using Clock = std::chrono::steady_clock;

  // `container` may be null.
  Terminator(std::chrono::microseconds grace, Container* container)
      : grace_(grace), container_(container) {}

  void Begin(Clock::duration delay) { terminate_time_ = Clock::now() + delay; }
  void SkipGrace();
  // Someone else has sent them SIGTERM.
  void BeginGrace();
  bool begun() const { return due() != kNever; }

  Clock::time_point due() const { return std::min(terminate_time_, kill_time_); }
  // Sends what is due. `group` is that of the main process, or 0 once that has ended.
  void Act(pid_t group);

 private:
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  const std::chrono::microseconds grace_;
  Container* const container_;
  Clock::time_point terminate_time_ = kNever;
  Clock::time_point kill_time_ = kNever;
  bool killing_ = false;
};

}  // namespace berth::shim
