#include "daemon/front.h"

#include <unistd.h>

#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "schema/timestamps.h"

namespace berth::daemon {
namespace {

const Time kProcessStart = WallClock();

}  // namespace

// The socket comes last: a client that finds it takes the server to be up.
Result<Ports> OpenPorts(net::EventLoop& loop, const ServerOptions& options,
                        const StateFolder& folder, net::HttpServer& http,
                        api::Dispatcher& dispatcher, std::string_view does) {
  Ports ports;
  std::vector<std::string> places = {folder.socket()};
  if (options.listen) {
    BERTH_ASSIGN(Fd listener, net::ListenOnTcp(*options.listen));
    BERTH_ASSIGN(ports.rest, net::TcpAddress::Of(listener.get()));
    http.Serve(std::move(listener), options.tls);
    places.push_back(fmt::format("http{}://{}", options.tls ? "s" : "", ports.rest->ToString()));
  }
  if (options.grpc_listen) {
    BERTH_ASSIGN(ports.grpc,
                 api::GrpcServer::Start(loop, dispatcher, *options.grpc_listen, options.tls));
    places.push_back(fmt::format("{} (gRPC)", ports.grpc->address().ToString()));
  }
  const bool shared = options.service.tenancy == control::Tenancy::kShared;
  BERTH_ASSIGN(Fd socket, net::ListenOnUnixSocket(folder.socket(), shared ? 0666 : 0600));
  http.Serve(std::move(socket));
  LogInfo("Berth {}, with the {} backend, {} on {}", kVersion, options.backend, does,
          Enumerate(places));
  return ports;
}

v1::Server Introduce(const ServerOptions& options) {
  v1::Server server;
  server.set_version(std::string(kVersion));
  server.set_backend(options.backend);
  server.set_pid(getpid());
  *server.mutable_start_time() = schema::ToTimestamp(kProcessStart);
  if (options.listen) server.set_listen(options.listen->ToString());
  if (options.grpc_listen) server.set_grpc_listen(options.grpc_listen->ToString());
  if (options.database) server.set_database(EscapeRawBytes(options.database->name()));
  return server;
}

ConfigWatcher WatchConfig(Loop& loop, const ServerOptions& options, const StateFolder& folder) {
  return {loop, options.config.empty() ? folder.config() : options.config, !options.config.empty()};
}

}  // namespace berth::daemon
