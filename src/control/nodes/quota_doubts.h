#pragma once

#include <string>
#include <vector>

#include "core/scheduler.h"

namespace berth::control {

// GPU quotas that the present nodes make meaningless. They are allowed, since nodes come and go.
std::vector<std::string> QuotaDoubts(const core::Policy& policy, core::Scheduler& scheduler);

}  // namespace berth::control
