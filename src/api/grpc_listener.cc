#include "api/grpc_listener.h"

#include <fcntl.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <sys/epoll.h>

#include <array>
#include <utility>

namespace berth::api {
namespace {

// Only gRPC's C interface can ask for the certificate at each handshake.
class RenewedCredentials final : public grpc::ServerCredentials {
 public:
  explicit RenewedCredentials(net::TlsIdentity identity) : identity_(std::move(identity)) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE, Fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  // gRPC makes one such call at a time.
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config) {
    auto& credentials = *static_cast<RenewedCredentials*>(self);
    const std::shared_ptr<const net::TlsPair> pair = credentials.identity_.Current();
    if (std::exchange(credentials.given_, pair) == pair) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const grpc_ssl_pem_key_cert_pair pems{pair->key_pem.c_str(), pair->chain_pem.c_str()};
    // gRPC insists on certificates to check clients by, though it asks none for theirs.
    *config = grpc_ssl_server_certificate_config_create(pair->chain_pem.c_str(), &pems, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  net::TlsIdentity identity_;
  std::shared_ptr<const net::TlsPair> given_;
};

}  // namespace

std::string EndpointOfGrpcPeer(std::string_view peer) {
  std::string endpoint(peer.substr(peer.find(':') + 1));
  for (const std::string_view bracket : {"%5B", "%5D", "[", "]"}) {
    if (const size_t at = endpoint.find(bracket); at != std::string::npos) {
      endpoint.erase(at, bracket.size());
    }
  }
  // The interface of a link-local address.
  if (const size_t zone = endpoint.find('%'); zone != std::string::npos) {
    endpoint.erase(zone, endpoint.rfind(':') - zone);
  }
  return endpoint;
}

GrpcListener::GrpcListener(net::EventLoop& loop, grpc::ServerBuilder& builder,
                           std::optional<net::TlsIdentity> tls)
    : loop_(loop),
      acceptor_(builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          tls ? std::make_shared<RenewedCredentials>(*std::move(tls))
              : grpc::InsecureServerCredentials())) {}

GrpcListener::~GrpcListener() = default;

Result<> GrpcListener::Serve(Fd listener) {
  endings_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  if (!endings_) return SystemError("serve gRPC");
  watching_ =
      loop_.Watch(endings_.get(), net::EventLoop::Ready::kToRead, [this] { ForgetClosed(); });
  accepting_ = net::AcceptSockets(
      loop_, std::move(listener),
      [this](Fd socket, const net::Peer& peer) { Adopt(std::move(socket), peer); });
  return {};
}

Result<Subscription> GrpcListener::Use(const std::string& endpoint, bool always) {
  const auto found = connections_.find(endpoint);
  // Its client has just left, or has closed its sending half.
  if (found == connections_.end()) return nullptr;
  BERTH_TRY(found->second.seat->Use(always));
  return Subscription(nullptr, [weak = std::weak_ptr(found->second.seat)](void*) {
    if (const auto seat = weak.lock()) seat->EndUse();
  });
}

void GrpcListener::Adopt(Fd socket, const net::Peer& peer) {
  Fd duplicate(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  if (!duplicate) return;
  const std::string endpoint = fmt::format("{}:{}", peer.address, peer.port);
  Close(endpoint);
  auto seat = room_.Enter(peer.address, [this, endpoint] { Close(endpoint); });
  auto& entry =
      *connections_.try_emplace(endpoint, Connection{std::move(duplicate), std::move(seat)}).first;
  epoll_event ending{.events = EPOLLRDHUP, .data = {.ptr = &entry}};
  if (epoll_ctl(endings_.get(), EPOLL_CTL_ADD, entry.second.socket.get(), &ending) != 0) {
    return Close(endpoint);
  }
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
  connection.fd = socket.Release();
  acceptor_->HandleNewConnection(&connection);
}

void GrpcListener::ForgetClosed() {
  std::array<epoll_event, 64> ended;
  const int count = epoll_wait(endings_.get(), ended.data(), ended.size(), 0);
  for (int i = 0; i < count; ++i) {
    Close(static_cast<decltype(connections_)::value_type*>(ended[i].data.ptr)->first);
  }
}

void GrpcListener::Close(const std::string& endpoint) {
  const auto found = connections_.find(endpoint);
  if (found == connections_.end()) return;
  const int socket = found->second.socket.get();
  epoll_ctl(endings_.get(), EPOLL_CTL_DEL, socket, nullptr);
  shutdown(socket, SHUT_RDWR);
  connections_.erase(found);
}

}  // namespace berth::api
