#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "control/principal.h"

namespace berth::control {

std::string RoleName(Role role);
// Only the roles that people may have.
Result<Role> ParseRole(std::string_view name);

}  // namespace berth::control
