#pragma once

#include "control/controller.h"
#include "monitor/sheet.h"

namespace berth::monitor {

// The unfinished jobs, why they wait, and the queues against their quotas.
void ReportQueues(control::Controller& controller, Sheet& sheet);

}  // namespace berth::monitor
