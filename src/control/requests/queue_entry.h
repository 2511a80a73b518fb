#pragma once

// Which queue a job may go to, and at what priority.

#include <string>

#include "control/principal.h"
#include "control/rules.h"

namespace berth::control {

// For a job that names none: the default queue, or else the only one that its owner may use.
Result<std::string> ChooseQueue(const Principal& owner, const Rules& rules);

// The queue, if the caller may put a job of `owner` there.
Result<const QueueRules*> EnterQueue(const Principal& caller, const std::string& owner,
                                     const std::string& queue, const Rules& rules);

// A job that states no priority gets at most the cap, as does one whose priority another system
// set.
Result<> ApplyPriorityCap(const QueueRules& queue, internal::JobDefinition& definition);

}  // namespace berth::control
