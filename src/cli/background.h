#pragma once

// The per-user server, which the command starts when it is needed.

#include "base/state_folder.h"
#include "cli/connection.h"

namespace berth::cli {

// When to start a server if none runs. None is ever started on the folder of a server that was
// started by hand, since that one may have other flags or a cluster, nor on another user's.
enum class StartServer {
  kNever,
  kIfCrashed,  // if a background server ran here, and was not asked to stop
  kIfItRan,    // if a background server ran here
  kAlways,
};

// Fails with kUnavailable if no server runs and none is started.
Result<Connection> ConnectToFolder(const StateFolder& folder, StartServer start);

// The folder of the machine's own service, if that is enabled or answers, BERTH_HOME is not set,
// and this account has never had a server. One of its own would hand out the same GPUs again.
std::optional<StateFolder> FindSystemService();

// Whether a server holds the folder, be it starting, running or stopping.
bool IsHeld(const StateFolder& folder);

}  // namespace berth::cli
