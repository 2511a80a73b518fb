#pragma once

#include "berth/v1/config.pb.h"
#include "doctor/findings.h"

namespace berth::doctor {

// This machine's GPUs, as the local backend would find them.
void CheckGpus(const v1::MachineConfig& config, Findings& findings);

}  // namespace berth::doctor
