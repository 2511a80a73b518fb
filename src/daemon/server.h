#pragma once

#include "base/result.h"
#include "daemon/server_options.h"

namespace berth::daemon {

// Serves until SIGTERM, SIGINT or StopServer. Running jobs go on.
Result<> RunServer(ServerOptions options);

}  // namespace berth::daemon
