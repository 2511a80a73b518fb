#pragma once

#include "base/result.h"
#include "daemon/server_options.h"

namespace berth::daemon {

// Serves until SIGTERM, SIGINT or StopServer. Running jobs go on.
Result<> RunServer(const ServerOptions& options);

}  // namespace berth::daemon
