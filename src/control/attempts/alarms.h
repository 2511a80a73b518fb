#pragma once

// What the passing of time does to an attempt.

#include <optional>

#include "control/job_record.h"
#include "control/rules.h"

namespace berth::control {

struct Alarm {
  enum class Kind { kTimeLimit, kWarning, kWarningOver, kStartTimeout, kStall };

  Time when;
  Kind kind = Kind::kTimeLimit;
};

// What is known of an attempt besides its record.
struct Watch {
  // Before this the server could not have seen it start or write, so that time is not held against
  // it.
  Time seeing_since;
  Time last_output;
  bool stop_sent = false;
};

// The earliest one, for an active job.
std::optional<Alarm> NextAlarm(const JobRecord& job, const Rules& rules, const Watch& watch);

// Whether the job was warned of its eviction, and nobody has asked since that it stop at once.
bool IsWarnedOfEviction(const JobRecord& job);

}  // namespace berth::control
