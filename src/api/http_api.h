#pragma once

#include "api/dispatcher.h"
#include "net/http_server.h"

namespace berth::api {

// All that is served over HTTP: REST, the binary form that the CLI speaks, the health probes and
// the static files.
class HttpApi final : public net::HttpHandler {
 public:
  HttpApi(Dispatcher& dispatcher, const Host& host) : dispatcher_(dispatcher), host_(host) {}

  bool WantsBody(const net::ServerRequest& head) override;
  Subscription Handle(net::ServerRequest request, net::ServerReply& reply) override;
  void Refuse(const net::ServerRequest& request, int status, const std::string& why,
              net::ServerReply& reply) override;

 private:
  CallPtr HandleBinary(net::ServerRequest request, net::ServerReply& reply);
  CallPtr HandleRest(net::ServerRequest request, net::ServerReply& reply);
  CallPtr HandleWebSocket(const Method& method, const net::ServerRequest& request,
                          net::ServerReply& reply);

  Dispatcher& dispatcher_;
  const Host& host_;
};

}  // namespace berth::api
