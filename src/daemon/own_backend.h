#pragma once

#include <memory>

#include "base/state_folder.h"
#include "control/backend.h"
#include "daemon/installation.h"
#include "daemon/server_options.h"
#include "kube/write_leave.h"
#include "net/event_loop.h"

namespace berth::daemon {

// The backend that --backend names. Null for "none".
Result<std::unique_ptr<control::Backend>> OpenOwnBackend(
    net::EventLoop& loop, const ServerOptions& options, const StateFolder& folder,
    const Installation& installation, const std::shared_ptr<kube::WriteLeave>& leave);

}  // namespace berth::daemon
