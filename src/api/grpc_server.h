#pragma once

#include <memory>
#include <optional>

#include "api/dispatcher.h"
#include "net/event_loop.h"
#include "net/tcp_address.h"
#include "net/tls_identity.h"

namespace berth::api {

// Serves the method table over gRPC. The library has threads of its own; calls run on the loop.
// Destroying it may block for half a second.
class GrpcServer {
 public:
  static Result<std::unique_ptr<GrpcServer>> Start(net::EventLoop& loop, Dispatcher& dispatcher,
                                                   const net::TcpAddress& address,
                                                   const std::optional<net::TlsIdentity>& tls);
  // Fails the calls that are still open.
  virtual ~GrpcServer() = default;

  // How many connections may have calls open.
  virtual void SetConnectionLimit(size_t connections) = 0;

  // With the port that it really got.
  virtual const net::TcpAddress& address() const = 0;
};

}  // namespace berth::api
