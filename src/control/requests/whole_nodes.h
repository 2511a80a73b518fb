#pragma once

#include "control/job_record.h"

namespace berth::control {

class Controller;

// Raises the CPUs of each `exclusive` role to the most, in whole CPUs, with which the job could
// still start on empty nodes. That is all of a node's, unless replicas have to share one.
void AskForWholeNodes(Controller& controller, JobRecord& job);

}  // namespace berth::control
