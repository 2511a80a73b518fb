#pragma once

#include "api/methods.h"
#include "backends/remote/fleet.h"

namespace berth::daemon {

// The method by which agents open their links.
api::Method LinkMethod(Loop& loop, remote::Fleet& fleet, api::Tokens& tokens);

}  // namespace berth::daemon
