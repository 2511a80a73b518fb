#pragma once

// gRPC's port. Berth accepts its connections itself, since gRPC neither bounds them nor can close
// one, and then hands each over.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "net/connection_room.h"
#include "net/listener.h"

namespace grpc {
class ServerBuilder;
namespace experimental {
class ExternalConnectionAcceptor;
}
}  // namespace grpc

namespace berth::api {

// The HOST:PORT of a peer that gRPC names as in "ipv4:10.0.0.7:51234", with no brackets.
std::string EndpointOfGrpcPeer(std::string_view peer);

// Used only on the loop. It must outlast the server that `builder` makes.
class GrpcListener {
 public:
  GrpcListener(net::EventLoop& loop, grpc::ServerBuilder& builder,
               std::optional<net::TlsIdentity> tls);
  ~GrpcListener();

  // Once the server has started.
  Result<> Serve(Fd listener);
  void StopAccepting() { accepting_.reset(); }
  void SetLimit(size_t connections) { room_.SetLimit(connections); }

  // Keeps the connection from `endpoint` in use until the subscription is dropped. Past the limit
  // it fails, unless `always`.
  Result<Subscription> Use(const std::string& endpoint, bool always);

 private:
  struct Connection {
    // A duplicate of gRPC's, through which to see it close, or to break it.
    Fd socket;
    std::shared_ptr<net::ConnectionRoom::Seat> seat;
  };

  void Adopt(Fd socket, const net::Peer& peer);
  void ForgetClosed();
  void Close(const std::string& endpoint);

  net::EventLoop& loop_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  net::ConnectionRoom room_;
  std::map<std::string, Connection> connections_;
  // An epoll set that is ready only when a connection has ended, and not at each of its packets.
  Fd endings_;
  Subscription watching_;
  Subscription accepting_;
};

}  // namespace berth::api
