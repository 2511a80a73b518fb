#pragma once

// What a server shows of itself, whether it leads or stands by.

#include <memory>
#include <optional>

#include "api/grpc_server.h"
#include "base/state_folder.h"
#include "daemon/config_watcher.h"
#include "daemon/server_options.h"
#include "net/http_server.h"

namespace berth::daemon {

struct Ports {
  std::optional<net::TcpAddress> rest;
  std::unique_ptr<api::GrpcServer> grpc;
};

// Listens where `options` say, and logs that the server `does` so, as in "listens".
Result<Ports> OpenPorts(net::EventLoop& loop, const ServerOptions& options,
                        const StateFolder& folder, net::HttpServer& http,
                        api::Dispatcher& dispatcher, std::string_view does);

// All that follows from `options` and the process.
v1::Server Introduce(const ServerOptions& options);

ConfigWatcher WatchConfig(Loop& loop, const ServerOptions& options, const StateFolder& folder);

}  // namespace berth::daemon
