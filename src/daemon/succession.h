#pragma once

#include <functional>
#include <memory>

#include "base/state_folder.h"
#include "daemon/reign.h"
#include "daemon/server_options.h"
#include "daemon/standby.h"
#include "daemon/stop_signal.h"

namespace berth::daemon {

// Serves as the leader. `standby` is null if this server never stood by; otherwise it holds the
// ports until it is destroyed.
using Lead = std::function<Result<>(Reign* reign, std::unique_ptr<Standby> standby)>;

// Stands by until this server may lead `options.database`, and then leads. It returns once it has
// been told to stop. A server that loses the lead starts again from its command line.
Result<> StandByThenLead(ServerOptions& options, const StateFolder& folder, const StopSignal& stop,
                         const Lead& lead);

}  // namespace berth::daemon
