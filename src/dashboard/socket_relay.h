#pragma once

#include <string>

#include "base/state_folder.h"
#include "net/http_server.h"

namespace berth::dashboard {

// Lets a browser, which speaks only TCP, reach a server's Unix socket. The server sees this
// process's account, so whoever has the secret has just the rights of that account.
class SocketRelay final : public net::HttpHandler {
 public:
  // A request is written to the socket at once, so it must fit in the socket's buffer.
  static constexpr net::HttpLimits kLimits = {.body_bytes = uint64_t{64} * 1024};

  SocketRelay(net::EventLoop& loop, StateFolder folder, std::string_view secret);

  bool WantsBody(const net::ServerRequest& head) override;
  Subscription Handle(net::ServerRequest request, net::ServerReply& reply) override;
  void Refuse(const net::ServerRequest& request, int status, const std::string& why,
              net::ServerReply& reply) override;

 private:
  bool HasSecret(const net::ServerRequest& request) const;
  Result<Subscription> Forward(const net::ServerRequest& request, net::ServerReply& reply);

  net::EventLoop& loop_;
  StateFolder folder_;
  // Comparing digests takes no longer for a nearer guess.
  std::string authorization_digest_;
};

}  // namespace berth::dashboard
