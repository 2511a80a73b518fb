#pragma once

#include <memory>
#include <optional>
#include <string>

#include "control/roster.h"
#include "control/service.h"
#include "daemon/server_options.h"
#include "kube/write_leave.h"
#include "net/event_loop.h"

namespace berth::daemon {

// The sizer with the real providers. All that it is given outlives it.
class Sizing {
 public:
  struct Parts {
    net::EventLoop& loop;
    const ServerOptions& options;
    const control::StoredState& stored;
    std::string install_id;
    control::Service& service;
    control::Roster& roster;
    std::shared_ptr<kube::WriteLeave> leave;
  };

  static Result<std::unique_ptr<Sizing>> Open(const Parts& parts);
  virtual ~Sizing() = default;

  // Refuses pools that this server's flags or present machines do not allow. It changes nothing.
  virtual Result<> Check(const v1::Config& config) const = 0;
  // `grpc` is where the server listens for agents.
  virtual void Configure(const v1::Config& config, const std::optional<net::TcpAddress>& grpc) = 0;
};

}  // namespace berth::daemon
