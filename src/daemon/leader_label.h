#pragma once

#include <memory>
#include <string>

#include "base/loop.h"
#include "base/result.h"
#include "daemon/server_options.h"
#include "net/event_loop.h"

namespace berth::daemon {

// While the subscription lives, keeps the label berth.dev/leader on the pod that `options` name,
// and off the pods of earlier leaders, so that a Service can select it.
Result<Subscription> LabelAsLeader(net::EventLoop& loop, const ServerOptions& options,
                                   const std::string& install_id);

}  // namespace berth::daemon
