#pragma once

#include "berth/v1/config.pb.h"
#include "doctor/findings.h"
#include "doctor/setup.h"

namespace berth::doctor {

// With the credentials that the server would use. It only reads, and asks what it would be allowed.
void CheckCluster(const Setup& setup, const v1::Config& config, Findings& findings);

}  // namespace berth::doctor
