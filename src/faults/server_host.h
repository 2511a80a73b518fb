#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/remote/fleet.h"
#include "control/service.h"
#include "faults/flaky_store.h"
#include "faults/host.h"
#include "faults/link.h"
#include "faults/site_backend.h"

namespace berth::faults {

// One run of the server: the real service and fleet, on a simulated store and backend.
struct Server {
  Server(Stage& stage, Disk& disk, Site* site, Process& loop, const v1::Config& config);

  Process& process;
  FlakyStore store;
  std::unique_ptr<SiteBackend> backend;
  remote::Fleet fleet;
  std::unique_ptr<control::Service> service;
  // What clients are reading.
  control::StreamPtr<v1::Event> events;
  std::vector<control::StreamPtr<v1::LogChunk>> logs;
};

// The server's computer, and the network between it and its clients.
class ServerHost final : public Host {
 public:
  template <typename Response>
  using Handler = std::function<void(Server&, const Callback<Response>&)>;
  template <typename Request, typename Response>
  using Method = void (control::Service::*)(const control::Principal&, const Request&,
                                            const Callback<Response>&);

  ServerHost(Stage& stage, std::unique_ptr<Site> site, v1::Config config)
      : Host(stage, "server", std::move(site), Kind::kServerCrash), config_(std::move(config)) {}

  // Rewrites its config file.
  void Configure(v1::Config config);
  void FillDisk(Duration length);
  // A join token is the name of its pool.
  void Accept(const std::string& bearer, const std::shared_ptr<Link>& link);

  // The request, and each reply to it, may come late, more than once, or never.
  template <typename Response>
  void Send(Handler<Response> handler, Callback<Response> done) {
    SendRequest([this, handler = std::move(handler), done = std::move(done)](Server& server) {
      handler(server, [this, &server, done](Result<Response> response) {
        if (!server.process.Survives()) return;
        Transmit(Kind::kReplyLost, Kind::kReplyLate,
                 [done, response = std::move(response)]() mutable { done(std::move(response)); });
      });
    });
  }

  template <typename Request, typename Response>
  void Call(Method<Request, Response> method, const control::Principal& caller, Request request,
            std::type_identity_t<Callback<Response>> done) {
    Send<Response>(
        [method, caller, request = std::move(request)](Server& server,
                                                       const Callback<Response>& reply) {
          (*server.service.*method)(caller, request, reply);
        },
        std::move(done));
  }

 private:
  void Open(Process& process) override;
  void Close() override;
  void Unplug() override;
  void SendRequest(const std::function<void(Server&)>& request);
  void Transmit(Kind loss, Kind delay, Task arrive);

  v1::Config config_;
  Disk disk_;
  std::vector<std::weak_ptr<Link>> links_;
  std::optional<Server> server_;
};

}  // namespace berth::faults
