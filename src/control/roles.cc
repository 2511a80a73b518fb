#include "control/roles.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace berth::control {
namespace {

// In the order of Role.
const std::array<std::string, 4> kRoleNames = {"agent", "viewer", "user", "operator"};

}  // namespace

std::string RoleName(Role role) { return kRoleNames.at(std::to_underlying(role)); }

Result<Role> ParseRole(std::string_view name) {
  const auto offered = std::span(kRoleNames).subspan(1);
  const auto found = std::ranges::find(offered, name);
  if (found == offered.end()) {
    return Invalid("there is no role \"{}\": use {}", Printable(name), Enumerate(offered, "or"));
  }
  return static_cast<Role>(found - offered.begin() + 1);
}

}  // namespace berth::control
