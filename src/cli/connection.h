#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/result.h"

struct ssl_st;

namespace berth::cli {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline constexpr Clock::duration kSocketTimeout = std::chrono::seconds(20);

struct ServerAddress {
  // "https://host[:port]", "http://host[:port]", or "host:port", which uses TLS off loopback.
  static Result<ServerAddress> Parse(std::string_view text);

  // "host:port", with an IPv6 address in brackets.
  std::string Authority() const;

  std::string host;
  std::string port;
  bool tls = false;
};

// Waits until `fd` can be read, and says whether it can. It gives up at the deadline, or when
// `wake_fd` can be read. Either may be -1.
bool AwaitInput(int fd, Deadline deadline, int wake_fd = -1);

// A blocking byte stream. A failure that may pass has the code kUnavailable.
class Connection {
 public:
  // kNotFound if nothing listens there.
  static Result<Connection> ToSocket(const std::string& path);
  // Trusts the certificates in `ca_file`, or the system's if that is empty. `patience` is for each
  // step of connecting.
  static Result<Connection> ToAddress(const ServerAddress& address, const std::string& ca_file,
                                      Clock::duration patience = kSocketTimeout);

  Result<> Write(std::string_view bytes);
  // Some bytes; none at the end of the stream; nullopt if AwaitInput gave up.
  Result<std::optional<std::string>> Read(Deadline deadline, int wake_fd);

  // From now on, write only with WriteSome.
  void StopBlocking();
  // How many of the bytes it took at once. After 0, the next call must start with the same ones.
  Result<size_t> WriteSome(std::string_view bytes);
  int fd() const { return socket_.get(); }

 private:
  explicit Connection(Fd socket) : socket_(std::move(socket)) {}

  Result<> StartTls(const ServerAddress& address, const std::string& ca_file);

  Fd socket_;
  std::shared_ptr<ssl_st> tls_;
};

}  // namespace berth::cli
