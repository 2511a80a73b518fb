#include "dashboard/dashboard.h"

#include <csignal>

#include "base/secrets.h"
#include "cli/client.h"
#include "cli/job_name.h"
#include "cli/saved_servers.h"
#include "cli/terminal.h"
#include "dashboard/browser.h"
#include "dashboard/socket_relay.h"

namespace berth::dashboard {
namespace {

constexpr size_t kSecretLength = 32;

// Where other machines reach the server. Empty if they cannot.
std::string SharedOrigin(const v1::Server& server) {
  const Result<net::TcpAddress> address = net::TcpAddress::Parse(server.listen());
  if (!address || address->IsLoopback()) return "";
  return fmt::format("http{}://{}", server.has_certificate_expiry() ? "s" : "",
                     NameWildcard(server.listen()));
}

// The link that is printed has no token, and so can be passed on.
Result<> OpenDirectly(const Flags& flags, const cli::Client& client, const std::string& route) {
  const std::string origin =
      fmt::format("http{}://{}", client.address().tls ? "s" : "", client.address().Authority());
  BERTH_TRY(cli::Print(PageUrl(origin, "", route) + "\n"));
  const bool is_open = !flags.no_browser && OpenInBrowser(PageUrl(origin, client.token(), route));
  cli::Remark(is_open ? "opening it in your browser" : "open it, and log in with your token");
  return {};
}

Result<> OpenThroughRelay(const Flags& flags, const StateFolder& folder, const v1::Server& server,
                          const std::string& route) {
  BERTH_ASSIGN(Fd listener,
               net::ListenOnTcp(net::TcpAddress::Parse("127.0.0.1:0")->WithPort(flags.port)));
  BERTH_ASSIGN(const net::TcpAddress address, net::TcpAddress::Of(listener.get()));
  const std::string secret = RandomText(kSecretLength);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  net::EventLoop loop;
  SocketRelay relay(loop, folder, secret);
  net::HttpServer http(loop, relay, SocketRelay::kLimits);
  http.Serve(std::move(listener));
  const Subscription signals = loop.OnSignals({SIGINT, SIGTERM}, [&loop] { loop.Stop(); });

  const std::string authority = address.ToString();
  const std::string url = PageUrl("http://" + authority, secret, route);
  BERTH_TRY(cli::Print(url + "\n"));
  cli::Remark(fmt::format("whoever has this link acts as {}, until Ctrl-C", server.user()));
  if (const std::string origin = SharedOrigin(server); !origin.empty()) {
    cli::Remark("to share a view, give those with a token " + PageUrl(origin, "", route));
  }
  if (!flags.no_browser && OpenInBrowser(url)) {
    cli::Remark("opening it in your browser");
  } else {
    cli::Remark(fmt::format("from another machine, first run: ssh -N -L {}:{} {}",
                            authority.substr(authority.rfind(':') + 1), authority, HostName()));
  }
  loop.Run();
  return {};
}

}  // namespace

Result<> Run(const Flags& flags) {
  cli::Invocation invocation;
  if (!flags.state.empty()) invocation.flags["state"] = {flags.state};
  if (!flags.server.empty()) invocation.flags["server"] = {flags.server};
  std::optional<cli::JobName> name;
  if (!flags.job.empty()) {
    BERTH_ASSIGN(name, cli::NameIn(invocation, flags.job));
  }
  BERTH_ASSIGN(cli::Client client, cli::Client::For(invocation, name ? cli::StartServer::kIfItRan
                                                                     : cli::StartServer::kAlways));
  if (client.folder() == nullptr && flags.port != 0) {
    return cli::Misuse("--port is for a server on this machine; this one serves its own dashboard");
  }
  BERTH_ASSIGN(const auto server, client.Call<v1::Server>("GetServer", v1::GetServerRequest()));
  std::string route;
  if (name) {
    BERTH_TRY(client.Call<v1::Job>("GetJob", name->As()));
    route = "/jobs/" + name->Text();
  }
  return client.folder() == nullptr ? OpenDirectly(flags, client, route)
                                    : OpenThroughRelay(flags, *client.folder(), server, route);
}

}  // namespace berth::dashboard
