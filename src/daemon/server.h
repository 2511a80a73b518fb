#pragma once

#include <functional>
#include <memory>

#include "api/tokens.h"
#include "base/result.h"
#include "daemon/server_options.h"

namespace berth::daemon {

// What stands in for the real world in a demo.
struct Simulation {
  struct Server {
    Loop& loop;
    control::Service& service;
    api::Tokens& tokens;
    net::TcpAddress address;
  };

  std::function<std::unique_ptr<control::Backend>(Loop&)> make_backend;
  // Called once the server listens. What it returns is dropped before any part of the server.
  std::function<Subscription(const Server&)> begin;
};

// Serves until SIGTERM, SIGINT or StopServer. Running jobs go on. A simulation needs
// `options.listen`.
Result<> RunServer(ServerOptions options, const Simulation* simulation = nullptr);

}  // namespace berth::daemon
