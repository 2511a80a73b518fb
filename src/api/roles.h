#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "control/principal.h"

namespace berth::api {

std::string RoleName(control::Role role);
Result<control::Role> ParseRole(std::string_view name);

}  // namespace berth::api
