#include "cli/connection.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "base/state_folder.h"
#include "base/text.h"

namespace berth::cli {
namespace {

// While it lives, a write to a closed socket fails instead of ending the program. Writes to
// standard output should still end it, and OpenSSL has no MSG_NOSIGNAL.
class QuietPipe {
 public:
  QuietPipe() : before_(std::signal(SIGPIPE, SIG_IGN)) {}
  QuietPipe(const QuietPipe&) = delete;
  ~QuietPipe() { std::ignore = std::signal(SIGPIPE, before_); }

 private:
  void (*before_)(int);
};

bool IsLoopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127."));
}

void SetTimeout(int socket, Clock::duration timeout) {
  const int64_t micros = std::chrono::ceil<std::chrono::microseconds>(timeout).count();
  const timeval value = {.tv_sec = micros / 1'000'000, .tv_usec = micros % 1'000'000};
  for (const int name : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(socket, SOL_SOCKET, name, &value, sizeof(value));
  }
}

void Tune(int socket, Clock::duration timeout) {
  const auto set = [socket](int level, int name, auto value) {
    setsockopt(socket, level, name, &value, sizeof(value));
  };
  SetTimeout(socket, timeout);
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  // A job can be silent for hours, so only probes show that the server is gone.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
}

Result<Fd> Dial(const ServerAddress& address, Clock::duration patience) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &found)) {
    return Fail(ErrorCode::kUnavailable, "cannot find {}: {}", address.host, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  int error = 0;
  for (; found != nullptr; found = found->ai_next) {
    Fd fd(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd) Tune(fd.get(), patience);
    if (fd && connect(fd.get(), found->ai_addr, found->ai_addrlen) == 0) return fd;
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  errno = error;
  return SystemError("reach the server at " + address.Authority());
}

}  // namespace

Result<ServerAddress> ServerAddress::Parse(std::string_view text) {
  const auto bad = Invalid(
      "\"{}\" is not a server's address: write one like https://berth.example.com:8420 or "
      "127.0.0.1:8420",
      text);
  text = Trim(text);
  const size_t separator = text.find("://");
  const bool has_scheme = separator != std::string_view::npos;
  const std::string scheme = has_scheme ? ToLower(text.substr(0, separator)) : "";
  if (has_scheme && scheme != "http" && scheme != "https") return bad;
  if (has_scheme) text.remove_prefix(separator + 3);
  if (text.ends_with('/')) text.remove_suffix(1);

  ServerAddress address{.port = scheme == "http" ? "80" : scheme == "https" ? "443" : ""};
  if (const size_t colon = text.rfind(':');
      colon != std::string_view::npos && !text.ends_with(']')) {
    address.port = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  address.host = bracketed ? text.substr(1, text.size() - 2) : text;
  if (address.host.empty() || ParseNumber<uint16_t>(address.port).value_or(0) == 0 ||
      address.host.find_first_of(bracketed ? "/@ \r\n" : "/@ \r\n:") != std::string::npos) {
    return bad;
  }
  address.tls = has_scheme ? scheme == "https" : !IsLoopback(address.host);
  return address;
}

std::string ServerAddress::Authority() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

bool AwaitInput(int fd, Deadline deadline, int wake_fd) {
  std::array<pollfd, 2> watched = {{{fd, POLLIN, 0}, {wake_fd, POLLIN, 0}}};
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::hours(1)));
    if (poll(watched.data(), watched.size(), static_cast<int>(left.count())) > 0) {
      return watched[1].revents == 0;
    }
    if (Clock::now() >= deadline) return false;
  }
}

Result<Connection> Connection::ToSocket(const std::string& path) {
  BERTH_ASSIGN(const UnixAddress target, UnixAddress::For(path));
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (fd && connect(fd.get(), reinterpret_cast<const sockaddr*>(&target.address),
                    sizeof(target.address)) == 0) {
    return Connection(std::move(fd));
  }
  if (errno == ECONNREFUSED) errno = ENOENT;
  return SystemError("reach the server at " + path);
}

Result<Connection> Connection::ToAddress(const ServerAddress& address, const std::string& ca_file,
                                         Clock::duration patience) {
  BERTH_ASSIGN(Fd fd, Dial(address, patience));
  Connection connection(std::move(fd));
  if (address.tls) BERTH_TRY(connection.StartTls(address, ca_file));
  SetTimeout(connection.fd(), kSocketTimeout);
  return connection;
}

Result<> Connection::StartTls(const ServerAddress& address, const std::string& ca_file) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_client_method()),
                                                             SSL_CTX_free);
  if (!context) return Fail(ErrorCode::kInternal, "cannot set up TLS: check OpenSSL's config");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  // Otherwise a session ticket would make a read block past its deadline.
  SSL_CTX_clear_mode(context.get(), SSL_MODE_AUTO_RETRY);
  if (ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), ca_file.c_str()) != 1) {
    return Invalid("cannot read PEM certificates from {}: check --ca-file or BERTH_CA_FILE",
                   ca_file);
  }
  tls_.reset(SSL_new(context.get()), SSL_free);
  SSL_set_fd(tls_.get(), socket_.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), address.host.c_str()) != 1) {
    SSL_set_tlsext_host_name(tls_.get(), address.host.c_str());
    SSL_set1_host(tls_.get(), address.host.c_str());
  }
  ERR_clear_error();
  const QuietPipe quiet;
  int outcome = 0;
  // A read that a signal interrupts is repeated. One that times out is not.
  for (errno = 0; (outcome = SSL_connect(tls_.get())) != 1; errno = 0) {
    if (SSL_get_error(tls_.get(), outcome) != SSL_ERROR_WANT_READ) break;
    if (errno != EAGAIN) continue;
    return Fail(ErrorCode::kUnavailable, "the server at {} does not answer", address.Authority());
  }
  if (outcome == 1) return {};
  if (const auto verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
    return Fail(ErrorCode::kDenied,
                "the certificate of {} is not trusted: {}. Use a name that it lists. If it is "
                "self-signed or from a private CA, give that certificate to `berth login "
                "--ca-file`, or set BERTH_CA_FILE",
                address.Authority(), X509_verify_cert_error_string(verdict));
  }
  return Fail(ErrorCode::kUnavailable,
              "cannot start TLS with {0}: if that server has none, write http://{0}",
              address.Authority());
}

Result<> Connection::Write(std::string_view bytes) {
  const QuietPipe quiet;
  size_t written = 0;
  const bool sent = tls_ ? SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &written) == 1
                         : WriteAll(socket_.get(), bytes).has_value();
  if (!sent) return SystemError("write to the server");
  return {};
}

void Connection::StopBlocking() {
  fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  if (!tls_) return;
  SSL_set_mode(tls_.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
}

Result<size_t> Connection::WriteSome(std::string_view bytes) {
  const char* begin = std::to_address(bytes.begin());
  if (tls_) {
    const QuietPipe quiet;
    size_t written = 0;
    if (SSL_write_ex(tls_.get(), begin, bytes.size(), &written) == 1) return written;
    if (SSL_get_error(tls_.get(), 0) == SSL_ERROR_WANT_WRITE) return 0;
  } else {
    const ssize_t written = send(socket_.get(), begin, bytes.size(), MSG_NOSIGNAL);
    if (written >= 0) return written;
    if (errno == EAGAIN || errno == EINTR) return 0;
  }
  return SystemError("write to the server");
}

Result<std::optional<std::string>> Connection::Read(Deadline deadline, int wake_fd) {
  std::array<char, 65536> buffer;
  while ((tls_ && SSL_pending(tls_.get()) > 0) || AwaitInput(socket_.get(), deadline, wake_fd)) {
    if (tls_) {
      const QuietPipe quiet;
      const int size = SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size()));
      if (size <= 0 && SSL_get_error(tls_.get(), size) == SSL_ERROR_WANT_READ) continue;
      return std::string(buffer.data(), std::max(size, 0));
    }
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (size >= 0) return std::string(buffer.data(), size);
    if (errno != EINTR && errno != EAGAIN) return SystemError("read from the server");
  }
  return std::nullopt;
}

}  // namespace berth::cli
