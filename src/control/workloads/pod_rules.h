#pragma once

#include "berth/internal/pod_rules.pb.h"
#include "core/node.h"
#include "core/request.h"

namespace berth::control {

// Sets `role.rules`, and replaces its tolerations: Berth can add one only to pods that it makes.
// The node selector is left to the caller.
void ApplyRules(const internal::PodRules& rules, core::Role& role);
// Sets its marks and attachments.
void ApplyRules(const internal::PodRules& rules, core::Occupant& occupant);

}  // namespace berth::control
