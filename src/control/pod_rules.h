#pragma once

#include "berth/internal/pod_rules.pb.h"
#include "core/node.h"
#include "core/request.h"

namespace berth::control {

// Sets `role.rules`. The node selector and the tolerations are left to the caller.
void ApplyRules(const internal::PodRules& rules, core::Role& role);
// Sets its marks and attachments.
void ApplyRules(const internal::PodRules& rules, core::Occupant& occupant);

}  // namespace berth::control
