#pragma once

#include <optional>
#include <string_view>

#include "base/time.h"

namespace berth::net {

// When the first of a chain's certificates runs out. Nothing if `chain_pem` holds none.
std::optional<Time> ExpiryOf(std::string_view chain_pem);

}  // namespace berth::net
