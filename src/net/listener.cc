#include "net/listener.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <array>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <utility>

#include "base/log.h"
#include "base/state_folder.h"

namespace berth::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Protocol = asio::generic::stream_protocol;
using Socket = asio::basic_stream_socket<Protocol, asio::io_context::executor_type>;

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof(value));
}

template <typename Stream>
class AsioStream : public ByteStream {
 public:
  AsioStream(Stream stream, Peer peer) : stream_(std::move(stream)), peer_(std::move(peer)) {}

  void Read(std::span<char> into, std::function<void(size_t)> done) override {
    stream_.async_read_some(
        asio::buffer(into.data(), into.size()),
        [done = std::move(done)](error_code error, size_t size) { done(error ? 0 : size); });
  }

  void Write(std::string_view bytes, std::function<void(bool)> done) override {
    asio::async_write(stream_, asio::buffer(bytes.data(), bytes.size()),
                      [done = std::move(done)](error_code error, size_t) { done(!error); });
  }

  void FinishWriting() override { shutdown(stream_.lowest_layer().native_handle(), SHUT_WR); }

  void Close() override {
    error_code ignored;
    std::ignore = stream_.lowest_layer().close(ignored);
  }

  const Peer& peer() const override { return peer_; }

 protected:
  Stream& stream() { return stream_; }

 private:
  Stream stream_;
  Peer peer_;
};

// Its first read makes the handshake.
class TlsStream final : public AsioStream<asio::ssl::stream<Socket>> {
 public:
  TlsStream(Socket socket, asio::ssl::context& context, Peer peer)
      : AsioStream({std::move(socket), context}, std::move(peer)) {}

  void Read(std::span<char> into, std::function<void(size_t)> done) override {
    if (std::exchange(greeted_, true)) return AsioStream::Read(into, std::move(done));
    stream().async_handshake(asio::ssl::stream_base::server,
                             [this, into, done = std::move(done)](error_code error) {
                               if (!error) return Read(into, done);
                               if (ERR_GET_REASON(error.value()) == SSL_R_HTTP_REQUEST) SendHint();
                               done(0);
                             });
  }

 private:
  void SendHint() {
    constexpr std::string_view kHint =
        "HTTP/1.0 400 Bad Request\r\n\r\nthis port speaks TLS: use https://\n";
    send(stream().lowest_layer().native_handle(), kHint.data(), kHint.size(), MSG_NOSIGNAL);
  }

  bool greeted_ = false;
};

int FamilyOf(int socket) {
  int family = AF_UNSPEC;
  socklen_t size = sizeof(family);
  getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  return family;
}

Peer PeerAt(const sockaddr_storage& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (address.ss_family == AF_INET) {
    const auto& four = reinterpret_cast<const sockaddr_in&>(address);
    inet_ntop(AF_INET, &four.sin_addr, text.data(), text.size());
    return {.address = text.data(), .port = ntohs(four.sin_port)};
  }
  const auto& six = reinterpret_cast<const sockaddr_in6&>(address);
  if (IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
    inet_ntop(AF_INET, &six.sin6_addr.s6_addr[12], text.data(), text.size());
  } else {
    inet_ntop(AF_INET6, &six.sin6_addr, text.data(), text.size());
  }
  return {.address = text.data(), .port = ntohs(six.sin6_port)};
}

class Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  Acceptor(EventLoop& loop, Fd listener, std::function<void(Fd, const Peer&)> accepted)
      : loop_(loop),
        listener_(loop.context().get_executor()),
        family_(FamilyOf(listener.get())),
        accepted_(std::move(accepted)) {
    listener_.assign(Protocol(family_, 0), listener.Release());
  }

  void Wait() {
    listener_.async_wait(Socket::wait_read, [weak = weak_from_this()](error_code) {
      if (const auto self = weak.lock()) self->AcceptOne();
    });
  }

 private:
  void AcceptOne() {
    sockaddr_storage address{};
    socklen_t size = sizeof(address);
    Fd connection(accept4(listener_.native_handle(), reinterpret_cast<sockaddr*>(&address), &size,
                          kSocketFlags));
    if (connection) {
      starved_ = false;
      Adopt(std::move(connection), address);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
      const Error error = SystemError("accept connections").error();
      if (!std::exchange(starved_, true)) LogWarning("{}; they wait their turn", error.message);
      pause_ = loop_.After(std::chrono::milliseconds(50), [this] { Wait(); });
      return;
    }
    Wait();
  }

  void Adopt(Fd connection, const sockaddr_storage& address) {
    if (family_ == AF_UNIX) {
      ucred peer{};
      socklen_t size = sizeof(peer);
      if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
      return accepted_(std::move(connection), {.uid = peer.uid});
    }
    SetOption(connection.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    // Finds peers that vanished, and keeps a quiet stream open through address translators.
    SetOption(connection.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
    SetOption(connection.get(), IPPROTO_TCP, TCP_KEEPIDLE, 60);
    SetOption(connection.get(), IPPROTO_TCP, TCP_KEEPINTVL, 15);
    accepted_(std::move(connection), PeerAt(address));
  }

  EventLoop& loop_;
  Socket listener_;
  int family_;
  std::function<void(Fd, const Peer&)> accepted_;
  bool starved_ = false;
  Subscription pause_;
};

}  // namespace

Result<Fd> ListenOnUnixSocket(const std::string& path, mode_t mode) {
  BERTH_ASSIGN(const UnixAddress name, UnixAddress::For(path));
  unlink(path.c_str());
  Fd listener(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  const auto* address = reinterpret_cast<const sockaddr*>(&name.address);
  if (!listener || bind(listener.get(), address, sizeof(name.address)) != 0 ||
      chmod(path.c_str(), mode) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    return SystemError("listen on " + path);
  }
  return listener;
}

Result<Fd> ListenOnTcp(const TcpAddress& address) {
  const std::string action = "listen on " + address.ToString();
  Fd listener(socket(address.data()->sa_family, SOCK_STREAM | kSocketFlags, 0));
  if (!listener) return SystemError(action);
  SetOption(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(listener.get(), address.data(), address.size()) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return SystemError(action);
  }
  return listener;
}

Subscription AcceptSockets(EventLoop& loop, Fd listener,
                           std::function<void(Fd, const Peer&)> accepted) {
  auto acceptor = std::make_shared<Acceptor>(loop, std::move(listener), std::move(accepted));
  acceptor->Wait();
  return acceptor;
}

Subscription Accept(EventLoop& loop, Fd listener, const std::optional<TlsIdentity>& tls,
                    std::function<void(std::unique_ptr<ByteStream>)> accepted) {
  const Protocol protocol(FamilyOf(listener.get()), 0);
  return AcceptSockets(
      loop, std::move(listener),
      [&loop, protocol, tls, accepted = std::move(accepted)](Fd connection, const Peer& peer) {
        Socket socket(loop.context().get_executor());
        error_code error;
        if (socket.assign(protocol, connection.get(), error)) return;
        connection.Release();
        if (!tls) return accepted(std::make_unique<AsioStream<Socket>>(std::move(socket), peer));
        // Asio's context frees one reference, and the stream takes its own.
        const std::shared_ptr<const TlsPair> pair = tls->Current();
        SSL_CTX_up_ref(pair->context.get());
        asio::ssl::context context(pair->context.get());
        accepted(std::make_unique<TlsStream>(std::move(socket), context, peer));
      });
}

}  // namespace berth::net
